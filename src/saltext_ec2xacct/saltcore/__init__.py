"""The only code that knows the internals of ``salt.cloud``, which comments here call core."""
