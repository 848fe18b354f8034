"""The driver's actions and functions, as ``salt-cloud -a`` and ``-f`` run them."""
