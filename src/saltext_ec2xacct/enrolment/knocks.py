"""Counts the pending keys that failed their checks, so that strangers cannot use up AWS's API."""

import hashlib
import pathlib
import time
from dataclasses import dataclass

from saltext_ec2xacct.master import files

MOST_IN_A_MINUTE = 30


@dataclass(frozen=True)
class Knocks:
    """One empty file for each allowed check, whose time of change says when it was last spent."""

    folder: pathlib.Path

    def take(self, alias: str) -> pathlib.Path | None:
        """Spend one of a provider's checks, if any is left. Delete the file to give it back.

        The caller holds a lock.
        """
        folder = self.folder / hashlib.sha256(alias.encode()).hexdigest()[:32]
        for number in range(MOST_IN_A_MINUTE):
            path = folder / str(number)
            if not path.exists() or abs(time.time() - path.stat().st_mtime) >= 60:
                files.replace(path, b"")
                return path
        return None
