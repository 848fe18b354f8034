"""The cloud configuration for code that Salt calls once for each minion."""

import functools
import os
import pathlib
import time

from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.master.master import Master

#: The seconds after which ``sdb://`` links, and files in other places, are read again.
_REREAD = 60


def of(opts: Document) -> Master:
    """Give the master that has these options. Its files are read again when one has changed."""
    # Under salt-ssh, ``opts`` is what the host sent, and only ``__master_opts__`` can be trusted.
    directory = CloudFiles.directory_of(opts.get("__master_opts__", opts))
    paths = [*directory.glob("cloud*"), *directory.glob("cloud*.d/*")]
    times = frozenset((path, path.stat().st_ctime_ns) for path in paths if os.path.exists(path))
    return _read(directory, times, time.monotonic() // _REREAD)


@functools.lru_cache(maxsize=1)
def _read(directory: pathlib.Path, _times: object, _period: float) -> Master:
    config = CloudFiles(directory).config
    if faults := config.sources.main.unreadable:  # It may say where the records are.
        raise ConfigError(" ".join(faults))
    return Master.of(config)
