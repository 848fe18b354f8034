"""The outputter that Salt loads, and a module that words each runner's report for people."""
