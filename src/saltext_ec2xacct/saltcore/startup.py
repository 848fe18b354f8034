"""Starts the seam when no driver would: when the file of every ec2 provider is unreadable.

Salt logs such a file and goes on without it, and a destroy would then find nothing and succeed.
"""

import functools
import importlib
from types import ModuleType
from typing import Any


def watch(core: ModuleType) -> None:
    """Have each of core's ``Cloud`` objects look for such a file."""
    original = core.Cloud.__init__

    @functools.wraps(original)
    def initialise(mapper: Any, *args: object, **kwargs: object) -> None:
        from saltext_ec2xacct.config.sources import lost_ec2

        original(mapper, *args, **kwargs)
        opts = mapper.opts
        if not any("ec2" in drivers for drivers in opts["providers"].values()) and lost_ec2(opts):
            importlib.import_module("saltext_ec2xacct.saltcore.hooks").install()
            importlib.import_module("saltext_ec2xacct.saltcore.terminal").attend(opts)

    core.Cloud.__init__ = initialise
    importlib.import_module("saltext_ec2xacct.saltcore.map_reads").watch(core)
