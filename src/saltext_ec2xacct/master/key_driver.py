"""Keys in a ``keys.cache_driver`` of Salt 3008, such as ``mmap_key``."""

import contextlib
import os
import pathlib
from collections.abc import Callable
from collections.abc import Iterator
from dataclasses import dataclass

import salt.cache
import salt.utils.verify

from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master import options
from saltext_ec2xacct.master.key_folders import Folders
from saltext_ec2xacct.master.key_folders import State

#: Each process opens its own cache. A fork that shared its parent's would share its lock too.
_opened: dict[tuple[int, str, str, pathlib.Path], salt.cache.Cache] = {}


@dataclass(frozen=True)
class Driver:
    """One entry for each id, which holds its state. Denied keys have a bank of their own.

    An accepted key also has its usual file. Salt 3008 signs a minion in by the driver's key, and
    then checks each of its requests against that file, whatever the driver.
    """

    folders: Folders
    name: str
    cloud_opts: Document

    @property
    def root(self) -> pathlib.Path:
        return self.folders.root

    def ids(self, state: State) -> list[str]:
        with self._explaining():
            listed = self._cache().list(_bank(state))
        return [minion_id for minion_id in listed if self.read(state, minion_id) is not None]

    def read(self, state: State, minion_id: str) -> str | None:
        if not self._can_hold(minion_id):
            return None
        with self._explaining():
            entry = self._cache().fetch(_bank(state), minion_id)
        if not entry:
            return None
        if state == "denied":
            return str(entry[0])
        return str(entry["pub"]) if entry["state"] == state else None

    def read_own(self, name: str) -> str | None:
        with self._explaining():
            return self._cache().fetch("master_keys", name) or None

    def written_at(self, minion_id: str) -> float | None:
        if self.read("accepted", minion_id) is None:
            return None
        with self._explaining():
            cache = self._cache()
            keeps_times = f"{self.name}.updated" in cache.modules
            return cache.updated("keys", minion_id) if keeps_times else None

    def changed_at(self, minion_id: str) -> float | None:
        written = self.written_at(minion_id)
        return written and written + 1  # Salt's cache drivers round down to a second.

    def write(self, state: State, minion_id: str, public_key: str) -> None:
        self._require_room(minion_id)
        if state == "accepted":
            self.folders.write(state, minion_id, public_key)
        entry = {"state": state, "pub": public_key}
        self._change(lambda cache: cache.store("keys", minion_id, entry))

    def remove(self, state: State, minion_id: str) -> None:
        if state == "accepted":
            self.folders.remove(state, minion_id)
        if self.read(state, minion_id) is not None:
            self._change(lambda cache: cache.flush(_bank(state), minion_id))
            if self.read(state, minion_id) is not None:  # mmap_key only logs its failure.
                raise self._unusable(f"it did not remove the key of {minion_id}")

    def require_usable(self, minion_id: str | None) -> None:
        self.folders.require_usable(minion_id)
        if minion_id is not None:
            self._require_room(minion_id)
        with self._explaining():
            self._cache().fetch("keys", minion_id or "any")
            self._require_access(os.R_OK | os.W_OK)

    def _can_hold(self, minion_id: str) -> bool:
        # mmap_key cuts a longer id short, and would give it the key of any id that starts alike.
        room = self.cloud_opts.get("mmap_key_id_size", 64)
        fits = self.name != "mmap_key" or len(minion_id.encode(errors="replace")) <= room
        return fits and bool(salt.utils.verify.valid_id(self.cloud_opts, minion_id))

    def _require_room(self, minion_id: str) -> None:
        if not self._can_hold(minion_id):
            raise Failure(
                f"The master's keys.cache_driver, {self.name}, cannot hold the minion id "
                f"{minion_id}. Choose a plainer one, no longer than any mmap_key_id_size (64)."
            )

    def _require_access(self, mode: int) -> None:
        """Check the files of mmap_key, which takes one that it cannot open for an empty store."""
        if self.name == "mmap_key":
            for path in (self.root, *self.root.glob(".mmap_*")):
                if not os.access(path, mode):
                    raise PermissionError(f"this user has no access to {path}")

    def _cache(self) -> salt.cache.Cache:
        key = (os.getpid(), self.cloud_opts["conf_file"], self.name, self.root)
        if key not in _opened:
            cache = salt.cache.Cache(options.of_master(self.cloud_opts), driver=self.name)
            if f"{self.name}.fetch" not in cache.modules:
                raise LookupError("Salt has no such driver, or lacks a library that it needs")
            # Salt's cache driver would otherwise make the folder, perhaps as root.
            files.make_folder(self.root)
            self._require_access(os.R_OK)
            _opened[key] = cache
        return _opened[key]

    def _change(self, change: Callable[[salt.cache.Cache], object]) -> None:
        with self._explaining():
            _as_master_user(self._cache, change)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of Salt's cache drivers has errors of its own.
            raise self._unusable(str(error)) from error

    def _unusable(self, reason: str) -> Failure:
        return Failure(
            f"Cannot use the minion keys in the master's keys.cache_driver, {self.name}: "
            f"{reason.rstrip('.')}. Check that salt-key -L works for the master's user."
        )


def _bank(state: State) -> str:
    return "denied_keys" if state == "denied" else "keys"


def _as_master_user(
    open_cache: Callable[[], salt.cache.Cache], change: Callable[[salt.cache.Cache], object]
) -> None:
    """Make a change as the master's user, since a driver makes and replaces files as it likes."""
    user = files.recipient()
    if not user:
        change(open_cache())
        return
    # A process has one user for all its threads, so a child makes the change.
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            cache = open_cache()
            os.initgroups(user.pw_name, user.pw_gid)
            os.setgid(user.pw_gid)
            os.setuid(user.pw_uid)
            change(cache)
            os._exit(0)
        except Exception as error:
            os.write(writer, str(error).encode(errors="replace")[:1000])
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb", buffering=0) as stream:
        if os.waitpid(child, 0)[1]:
            raise OSError(stream.read(1000).decode(errors="replace") or "the change was cut short")
