"""Named locks between the commands of one master.

Each is a byte of one file, locked with fcntl: the kernel frees it when its process dies, and
forked workers do not inherit it.
"""

import contextlib
import errno
import fcntl
import hashlib
import logging
import os
import pathlib
import threading
import time
from collections.abc import Iterable
from collections.abc import Iterator
from dataclasses import dataclass

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files

log = logging.getLogger(__name__)

_guard = threading.RLock()
#: The lock files' descriptors. None is ever closed, since closing any descriptor of a file drops
#: all of the process's locks on that file.
_descriptors: dict[pathlib.Path, int] = {}
#: The locks that this process holds, since fcntl does not keep its threads apart.
_held: set[tuple[pathlib.Path, int]] = set()


def _after_fork() -> None:
    global _guard
    _guard = threading.RLock()
    _held.clear()


os.register_at_fork(after_in_child=_after_fork)


@dataclass(frozen=True)
class Locks:
    path: pathlib.Path
    timeout: float

    @contextlib.contextmanager
    def names(self, names: Iterable[str]) -> Iterator[None]:
        """Hold these hosts' names against every other create, destroy and rename."""
        with contextlib.ExitStack() as stack:
            # Every command takes names in sorted order, so that two maps cannot deadlock.
            for name in sorted(set(names)):
                stack.enter_context(self.holding(f"the name {name}", self.timeout))
            yield

    @contextlib.contextmanager
    def holding(self, subject: str, timeout: float) -> Iterator[None]:
        """Hold the lock that has this description."""
        byte = int.from_bytes(hashlib.sha256(subject.encode()).digest()[:7], "big")
        started, told = time.monotonic(), False
        while not self._try(byte):
            waited = time.monotonic() - started
            if waited >= timeout:
                raise Failure(
                    f"Another command has held {subject} for {timeout:g} s. Let it finish, or "
                    "raise create_lock_timeout."
                )
            if waited > 1 and not told:
                told = True
                log.warning("Waiting for another command, which holds %s.", subject)
            time.sleep(0.05)
        try:
            yield
        finally:
            with _guard:
                _held.discard((self.path, byte))
                fcntl.lockf(_descriptors[self.path], fcntl.LOCK_UN, 1, byte)

    def _try(self, byte: int) -> bool:
        with _guard:
            if (self.path, byte) in _held:
                return False
            if not self._is_open():
                _descriptors[self.path] = files.open_shared(self.path)
            try:
                fcntl.lockf(_descriptors[self.path], fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise
            _held.add((self.path, byte))
            return True

    def _is_open(self) -> bool:
        """Tell whether this process has the file open, and not one that has since been deleted."""
        try:
            return os.path.samestat(os.fstat(_descriptors[self.path]), self.path.stat())
        except (KeyError, FileNotFoundError):
            return False
