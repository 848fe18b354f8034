"""Private. Who we are and where: credentials, role chains and signed calls."""
