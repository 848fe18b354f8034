"""Which instance a host is, whether it is ours, and which minion key is its own."""
