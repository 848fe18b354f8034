"""Writes the generated parts of the manual, and the JSON Schemas: ``scripts/test -s reference``."""
