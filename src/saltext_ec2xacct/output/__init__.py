"""Loaded by Salt."""
