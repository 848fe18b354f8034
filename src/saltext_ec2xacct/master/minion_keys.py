"""The master's accepted minion keys. Only a key's exact id is ever touched."""

import os
import pathlib
from dataclasses import dataclass

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.master import files


def same(first: str | None, second: str | None) -> bool:
    """Tell whether two texts are one key, however their lines end."""
    return bool(first and second and first.split() == second.split())


@dataclass(frozen=True)
class MinionKeys:
    pki_dir: pathlib.Path

    def accepted(self) -> list[str]:
        """List the ids of the accepted keys."""
        return self._ids("minions")

    def pending(self) -> list[str]:
        """List the ids of the keys that wait to be accepted. Anyone can have chosen them."""
        return self._ids("minions_pre")

    def rejected(self) -> list[str]:
        """List the ids of the rejected keys."""
        return self._ids("minions_rejected")

    def read_pending(self, minion_id: str) -> str | None:
        return self._read("minions_pre", minion_id)

    def read(self, minion_id: str) -> str | None:
        return self._read("minions", minion_id)

    def written_at(self, minion_id: str) -> float:
        """Give the time of an accepted key's file."""
        return (self.pki_dir / "minions" / minion_id).stat().st_mtime

    def is_rejected(self, minion_id: str) -> bool:
        """Tell whether the master refuses this id, as it then does whatever key is accepted."""
        return self._read("minions_rejected", minion_id) is not None

    def holds(self, minion_id: str, public_key: str | None) -> bool:
        """Tell whether exactly this key is accepted under this id."""
        return same(self.read(minion_id), public_key)

    def accept(self, minion_id: str, public_key: str) -> None:
        """Accept a key over any that has the id, and drop any that is pending under it."""
        if not values.is_file_name(minion_id):
            raise ConfigError(f"{minion_id!r} cannot be a minion's id, which names its key file.")
        files.replace(self.pki_dir / "minions" / minion_id, public_key.encode())
        # Salt 3008 reads a pending key in preference to an accepted one.
        (self.pki_dir / "minions_pre" / minion_id).unlink(missing_ok=True)

    def remove(self, minion_id: str, public_key: str | None) -> None:
        """Remove the accepted key of this id, if it is this very key."""
        if self.holds(minion_id, public_key):
            (self.pki_dir / "minions" / minion_id).unlink(missing_ok=True)

    def rename(self, minion_id: str, new_id: str) -> None:
        (self.pki_dir / "minions" / minion_id).rename(self.pki_dir / "minions" / new_id)

    def _ids(self, folder: str) -> list[str]:
        paths = (self.pki_dir / folder).glob("*")
        return sorted(path.name for path in paths if not path.name.startswith("."))

    def _read(self, folder: str, minion_id: str) -> str | None:
        path = self.pki_dir / folder / minion_id
        exists = values.is_file_name(minion_id) and os.path.isfile(path)
        return path.read_text(errors="replace") if exists else None
