"""Private. Many accounts at once."""
