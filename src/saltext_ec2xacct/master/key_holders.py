"""Finds the launch records of a minion's key, without reading all the others each time."""

import functools
import os
import time

from saltext_ec2xacct.master import minion_keys
from saltext_ec2xacct.master.launches import Launches
from saltext_ec2xacct.master.launches import Record

#: File times are coarse, so two changes within this many seconds can look like one.
_TICK = 1


def of_key(launches: Launches, minion_id: str, public_key: str | None) -> list[Record]:
    """Give the records of the instances for which this key was accepted under this id."""

    def holds(record: Record) -> bool:
        same_id = record.managed and record.key_id == minion_id
        return same_id and minion_keys.same(record.public_key, public_key)

    # Most ids are the host's name, with or without a domain.
    names = dict.fromkeys([minion_id, minion_id.partition(".")[0]])
    likely = [record for name in names for record in launches.named(name) if holds(record)]
    return likely or list(filter(holds, keyed(launches)))


def keyed(launches: Launches) -> list[Record]:
    """Give the records that have a key. A process reads them again only after one changes."""
    try:
        with os.scandir(launches.folder) as folders:
            # Writing or dropping a record changes the time of its name's folder.
            times = frozenset((folder.name, folder.stat().st_mtime) for folder in folders)
    except FileNotFoundError:
        return []
    settled = all(abs(time.time() - changed) > _TICK for _, changed in times)
    return (_keyed if settled else _keyed.__wrapped__)(launches, times)


@functools.lru_cache(maxsize=1)
def _keyed(launches: Launches, _times: frozenset[tuple[str, float]]) -> list[Record]:
    return [record for record in launches.all() if record.public_key and record.managed]
