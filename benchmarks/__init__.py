"""Times the driver beside stock Salt 3007, on the same work in one run."""
