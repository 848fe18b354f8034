"""The master's own options, which salt-cloud's options contain but for a few."""

import os
from typing import Any

import salt.version

from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.config.sources import Sources

#: The line of Salt, such as 3007. A master ignores the options of later lines.
SALT: int = salt.version.__saltstack_version__.major


def of_master(cloud_opts: Document) -> dict[str, Any]:
    """Give the options with the master's ``cachedir`` and ``cache``, which salt-cloud replaces."""
    # Salt always puts syndic_dir in the master's cachedir.
    cachedir = os.path.dirname(cloud_opts["syndic_dir"])
    cache = Sources.of(cloud_opts).master.content.get("cache") or "localfs"
    return {**cloud_opts, "cachedir": cachedir, "cache": cache}
