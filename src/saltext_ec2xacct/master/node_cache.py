"""Stock's node cache and index.

Salt's helpers for these take a Name tag for a path, race under ``-P``, and leave a lock file
behind when killed. These write the same files, and fail nothing if they cannot.
"""

import logging
import os
import pathlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import salt.utils.msgpack

from saltext_ec2xacct import values
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.master import caches
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.locks import Locks
from saltext_ec2xacct.master.records import Record

log = logging.getLogger(__name__)

#: A cached node, or an entry of the index.
Entry = dict[str, Any]


@dataclass(frozen=True)
class NodeCache:
    folder: pathlib.Path
    #: ``update_cachedir``. The index is kept in any case.
    enabled: bool
    locks: Locks

    def index(self) -> dict[str, Entry]:
        """Read the whole index, less any entry that is damaged."""
        with caches.optional(self.folder):
            return self._index()
        return {}

    def indexed(self, name: str) -> Entry | None:
        return self.index().get(name)

    def set_indexed(self, name: str, entry: Entry | None) -> None:
        """Replace a name's entry in the index, or remove it."""
        with self.locks.holding("the cache index", 60), caches.optional(self.folder):
            index = self._index()
            if entry:
                index[name] = entry
            elif index.pop(name, None) is None:
                return
            _store(self.folder / "index.p", index)

    def owner(self, record: Record | None, aliases: list[str]) -> str:
        """Choose which of the providers that reach an instance caches it: the one that made it."""
        return record.alias if record and os.path.isdir(self._folder(record.alias)) else aliases[0]

    def read(self, alias: str, name: str) -> Entry:
        path = self._path(alias, name)
        with caches.optional(self.folder):
            return _load(path) if path else {}
        return {}

    def put(self, alias: str, name: str, instance: Instance) -> Entry | None:
        """Cache a node. If that changes the cache, give what was there before."""
        path = self._path(alias, name)
        with caches.optional(self.folder):
            if path and (before := _load(path)) != (node := instance.node()):
                _store(path, node)
                return before
        return None

    def forget(self, name: str, instance_id: str) -> None:
        """Drop an instance's node under every provider."""
        for folder in self._listed(self._folder("")):
            for path in filter(None, (self._path(folder.name, key) for key in (name, instance_id))):
                with caches.optional(self.folder):
                    if _load(path).get("id") == instance_id:
                        files.remove(path)

    def evict(self, alias: str, kept: Mapping[str, Instance]) -> list[tuple[str, Entry]]:
        """Drop a provider's other nodes, and give each with its name."""
        dropped = []
        for path in self._listed(self._folder(alias)):
            if path.suffix == ".p" and path.stem not in kept:
                with caches.optional(self.folder):
                    node = _load(path)
                    files.remove(path)
                    dropped.append((path.stem, node))
        return dropped

    def _index(self) -> dict[str, Entry]:
        entries = _load(self.folder / "index.p").items()
        return {k: entry for k, entry in entries if isinstance(k, str) and isinstance(entry, dict)}

    def _listed(self, folder: pathlib.Path) -> list[pathlib.Path]:
        with caches.optional(self.folder):
            return sorted(folder.glob("*"))
        return []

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
