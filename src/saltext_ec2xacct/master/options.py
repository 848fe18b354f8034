"""The master's own options, which salt-cloud's options contain but for a few."""

import os
from typing import Any

import salt.config
import salt.version

from saltext_ec2xacct.config.sources import Document

#: The line of Salt, such as 3007. A master ignores the options of later lines.
SALT: int = salt.version.__saltstack_version__.major


def of_master(cloud_opts: Document) -> dict[str, Any]:
    """Give the options with the master's ``cachedir`` and ``cache``, which salt-cloud replaces."""
    folder = os.path.dirname(cloud_opts["conf_file"])
    written = salt.config.master_config(
        os.path.join(folder, cloud_opts.get("master_config", "master"))
    )
    # Salt always puts syndic_dir in the master's cachedir, and did so before it dropped root.
    cachedir = os.path.dirname(cloud_opts.get("syndic_dir", written["syndic_dir"]))
    return {**written, **cloud_opts, "cachedir": cachedir, "cache": written["cache"]}
