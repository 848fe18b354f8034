"""What the master keeps and tells: records, minion keys, locks, the node cache and events."""
