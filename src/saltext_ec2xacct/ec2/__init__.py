"""Requests and calls to EC2 in one account and region, with no knowledge of the master."""
