"""The external pillar as Salt loads it. ``targeting`` works out its data."""
