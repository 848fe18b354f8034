"""The runners as Salt loads them: a documented stub for each, whose work is done elsewhere."""
