"""The Salt master that a command runs on."""

import pathlib
from dataclasses import dataclass

from saltext_ec2xacct import values
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.events import Events
from saltext_ec2xacct.master.launches import Launches
from saltext_ec2xacct.master.locks import Locks
from saltext_ec2xacct.master.minion_keys import MinionKeys
from saltext_ec2xacct.master.node_cache import NodeCache


@dataclass(frozen=True)
class Master:
    config: CloudConfig
    launches: Launches
    keys: MinionKeys
    cache: NodeCache
    locks: Locks
    events: Events

    @classmethod
    def of(cls, config: CloudConfig) -> "Master":
        opts = config.opts
        files.belong_to(opts.get("user"))
        cache_dir, patience = pathlib.Path(opts["cachedir"]), opts.get("create_lock_timeout")
        locks = Locks(
            cache_dir / "ec2xacct" / "locks",
            values.number(
                1800 if patience is None else patience, "Cloud option create_lock_timeout"
            ),
        )
        launches = Launches(cache_dir / "ec2xacct" / "launches", str(opts.get("id")))
        return cls(
            config,
            launches,
            MinionKeys.of(opts),
            NodeCache(cache_dir, config.option("update_cachedir", False), locks, launches),
            locks,
            Events(opts["sock_dir"]),
        )
