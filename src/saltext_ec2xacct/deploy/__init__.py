"""Making a new instance a minion, by SSH, user data or Run Command."""
