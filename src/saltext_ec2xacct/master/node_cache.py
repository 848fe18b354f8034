"""Stock's node cache and index.

Salt's helpers for these take a Name tag for a path, race under ``-P``, and leave a lock file
behind when killed. These write the same files.
"""

import logging
import pathlib
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import salt.utils.msgpack

from saltext_ec2xacct import values
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.launches import Launches
from saltext_ec2xacct.master.locks import Locks

log = logging.getLogger(__name__)

#: A cached node, or an entry of the index.
Entry = dict[str, Any]


@dataclass(frozen=True)
class NodeCache:
    folder: pathlib.Path
    #: ``update_cachedir``. The index is kept in any case.
    enabled: bool
    locks: Locks
    launches: Launches

    def index(self) -> dict[str, Entry]:
        """Read the whole index, less any entry that is damaged."""
        entries = _load(self.folder / "index.p").items()
        return {k: entry for k, entry in entries if isinstance(k, str) and isinstance(entry, dict)}

    def indexed(self, name: str) -> Entry | None:
        return self.index().get(name)

    def set_indexed(self, name: str, entry: Entry | None) -> None:
        """Replace a name's entry in the index, or remove it."""
        with self.locks.holding("the cache index", 60):
            index = self.index()
            if entry:
                index[name] = entry
            elif index.pop(name, None) is None:
                return
            _store(self.folder / "index.p", index)

    def owner(self, instance: Instance, aliases: list[str]) -> str:
        """Choose which of the providers that reach an instance caches it: the one that made it."""
        record = self.launches.of_instance(instance)
        return record.alias if record and self._folder(record.alias).is_dir() else aliases[0]

    def read(self, alias: str, name: str) -> Entry:
        path = self._path(alias, name)
        return _load(path) if path else {}

    def put(self, alias: str, name: str, instance: Instance) -> Entry | None:
        """Cache a node. If that changes the cache, give what was there before."""
        path = self._path(alias, name)
        if path is None:
            return None
        before, node = _load(path), instance.node()
        if before == node:
            return None
        _store(path, node)
        return before

    def forget(self, name: str, instance_id: str) -> None:
        """Drop an instance's node under every provider."""
        for folder in self._folder("").glob("*"):
            for path in filter(None, (self._path(folder.name, key) for key in (name, instance_id))):
                if _load(path).get("id") == instance_id:
                    path.unlink(missing_ok=True)

    def evict(self, alias: str, kept: Mapping[str, Instance]) -> Iterator[tuple[str, Entry]]:
        """Drop a provider's other nodes, and give each with its name."""
        for path in sorted(self._folder(alias).glob("*.p")):
            if path.stem not in kept:
                node = _load(path)
                path.unlink(missing_ok=True)
                yield path.stem, node

    def _folder(self, alias: str) -> pathlib.Path:
        return self.folder / "active" / DRIVER / alias

    def _path(self, alias: str, name: str) -> pathlib.Path | None:
        usable = self.enabled and values.is_file_name(name)
        return self._folder(alias) / f"{name}.p" if usable else None


def _load(path: pathlib.Path) -> Entry:
    try:
        content = salt.utils.msgpack.loads(path.read_bytes(), raw=False)
    except FileNotFoundError:
        return {}
    except (TypeError, ValueError):
        content = None
    if not isinstance(content, dict):
        log.warning("The cache file %s is damaged, and is replaced.", path)
        return {}
    return content


def _store(path: pathlib.Path, content: Entry) -> None:
    files.replace(path, salt.utils.msgpack.dumps(content, use_bin_type=True))
