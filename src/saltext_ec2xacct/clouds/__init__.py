"""The ``ec2`` driver as Salt's cloud loader finds it: a documented stub for each function."""
