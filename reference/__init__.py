"""Writes the generated parts of the manual: ``scripts/test -s reference``."""
