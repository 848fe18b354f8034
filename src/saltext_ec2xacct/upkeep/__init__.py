"""The runners that look after a fleet: inventory, audit, prune and action."""
