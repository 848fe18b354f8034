"""The runners that look after a fleet: inventory, audit, adopt, action, forget and sync."""
