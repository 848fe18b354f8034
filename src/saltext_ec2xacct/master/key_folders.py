"""Keys as files, in the master's ``pki_dir`` or its cluster's folder."""

import contextlib
import os
import pathlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files

State = Literal["accepted", "pending", "rejected", "denied"]

_FOLDERS = {
    "accepted": "minions",
    "pending": "minions_pre",
    "rejected": "minions_rejected",
    "denied": "minions_denied",
}


@dataclass(frozen=True)
class Folders:
    """A folder for each state, with a file for each id."""

    root: pathlib.Path
    pki_dir: pathlib.Path

    def ids(self, state: State) -> list[str]:
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            names = os.listdir(self.root / _FOLDERS[state])
            return [name for name in names if not name.startswith(".")]
        return []

    def read(self, state: State, minion_id: str) -> str | None:
        with self._explaining(), contextlib.suppress(FileNotFoundError, IsADirectoryError):
            return self._path(state, minion_id).read_text(errors="replace")
        return None

    def read_own(self, name: str) -> str | None:
        folder = self.root if name == "cluster.pub" else self.pki_dir
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            return (folder / name).read_text(errors="replace")
        return None

    def written_at(self, minion_id: str) -> float | None:
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            return self._path("accepted", minion_id).stat().st_mtime
        return None

    def changed_at(self, minion_id: str) -> float | None:
        with self._explaining(), contextlib.suppress(FileNotFoundError):
            return self._path("accepted", minion_id).stat().st_ctime
        return None

    def write(self, state: State, minion_id: str, public_key: str) -> None:
        with self._explaining():
            files.replace(self._path(state, minion_id), public_key.encode())
            self._changed(state)

    def remove(self, state: State, minion_id: str) -> None:
        with self._explaining():
            files.remove(self._path(state, minion_id))
            self._changed(state)

    def require_usable(self, _minion_id: str | None) -> None:
        for name in _FOLDERS.values():
            folder = self.root / name
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
                raise self._unusable(f"{nearest} is not a folder that this user can change")

    def _path(self, state: State, minion_id: str) -> pathlib.Path:
        return self.root / _FOLDERS[state] / minion_id

    def _changed(self, state: State) -> None:
        # Under key_cache: sched, the master targets by this list for as long as it exists.
        if state == "accepted":
            files.remove(self._path(state, ".key_cache"))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._unusable(f"{error.filename}: {error.strerror}") from error

    def _unusable(self, reason: str) -> Failure:
        return Failure(
            f"Cannot use the minion keys in {self.root}: {reason}. The folder and all in it must "
            "belong to the master's user. Run this command as that user, or as root."
        )
