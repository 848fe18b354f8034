"""Each key of the cloud files, declared once. ``table`` looks them up and reads their values."""
