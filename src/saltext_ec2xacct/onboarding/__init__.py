"""The runners that set accounts up: providers, policy and preflight."""
