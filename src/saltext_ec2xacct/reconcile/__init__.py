"""Comparing hosts with their settings, planning the steps between, and running those."""
