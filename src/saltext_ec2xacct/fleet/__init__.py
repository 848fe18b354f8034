"""Working on many accounts at once: providers, the threads that ask them, and surveys."""
