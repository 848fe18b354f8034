"""The salt-ssh roster as Salt loads it. ``targeting`` works out its hosts."""
