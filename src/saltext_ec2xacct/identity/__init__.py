"""Reaching an account as the right identity: credentials, role chains and signed calls."""
