"""Private. EC2 in one account and region."""
