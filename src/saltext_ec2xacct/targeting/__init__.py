"""What the pillar and the roster say of a host, and the listings that they share."""
