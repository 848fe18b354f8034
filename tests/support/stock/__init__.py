"""Runs Salt's own ec2 driver against the sandbox, in an environment that has ours installed.

``salt_sandbox.cloud("-Q", env=stock.environment())`` is stock's ``salt-cloud -Q``. Stock needs
``keyname`` in a profile, and lists only one of the providers that share a location and a key.
"""

import importlib.util
import os
import pathlib

from saltext_ec2xacct.sandbox import guard


def is_available():
    """Salt 3008 ships no ec2 driver."""
    salt = pathlib.Path(importlib.util.find_spec("salt").origin).parent
    return (salt / "cloud" / "clouds" / "ec2.py").is_file()


def environment():
    """The ``env`` for a command of a SaltSandbox. The loopback guard stays first on the path."""
    folders = (guard.environment()["PYTHONPATH"], str(pathlib.Path(__file__).parent))
    return {"PYTHONPATH": os.pathsep.join(folders)}
