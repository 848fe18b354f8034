"""The file that Salt's ``__utils__`` loader is given in place of its own ``aws.py``."""
