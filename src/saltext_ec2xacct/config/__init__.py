"""Reading and checking what operators write: providers, profiles, maps and arguments."""
