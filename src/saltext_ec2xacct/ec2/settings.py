"""Reads the settings of one host as typed values."""

from collections.abc import Callable
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any

from saltext_ec2xacct.ec2.waiting import Pace
from saltext_ec2xacct.settings import table
from saltext_ec2xacct.settings.setting import Declared


@dataclass
class Settings:
    """A host's merged settings, read with errors that name the profile and the key."""

    where: str
    raw: Mapping[str, Any]
    warn: Callable[[str], None]
    #: The keys that may be read. Those within a setting are ``table.within(NAME)``.
    declared: Declared = field(default_factory=lambda: table.SETTINGS)

    def __getitem__(self, key: str) -> Any:
        """Give a setting as its declared kind, or its default."""
        return self.declared[key].read(self.raw.get(key), self.at(key))

    def at(self, key: str) -> str:
        return f"{self.where}: {key}"

    def as_written(self, key: str) -> Any:
        """Give a setting as written, or None if it is unset in any of the usual ways."""
        value = self.raw.get(key)
        return None if self.declared[key].is_unset(value) else value

    def pace(self, prefix: str, max_failures: int = 10) -> Pace:
        return Pace(
            self[f"{prefix}_timeout"],
            self[f"{prefix}_interval"] or None,
            max(1, self[f"{prefix}_interval_multiplier"]),
            max_failures,
        )
