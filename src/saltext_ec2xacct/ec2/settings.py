"""Reads the settings of one host as typed values."""

from collections.abc import Callable
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any
from typing import TypeVar
from typing import overload

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2.waiting import Pace
from saltext_ec2xacct.settings import table
from saltext_ec2xacct.settings.setting import Declared
from saltext_ec2xacct.values import Reader

T = TypeVar("T")
D = TypeVar("D")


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
        off = value is False and key in self.declared and self.declared[key].off_if_false
        return None if off or values.is_unset(value) else value

    @overload
    def get(self, key: str, kind: Reader[T]) -> T | None: ...

    @overload
    def get(self, key: str, kind: Reader[T], default: D) -> T | D: ...

    def get(self, key: str, kind: Reader[T], default: D | None = None) -> T | D | None:
        value = self.as_written(key)
        return default if value is None else kind(value, self.at(key))

    def pace(self, prefix: str, max_failures: int = 10) -> Pace:
        return Pace(
            self[f"{prefix}_timeout"],
            self[f"{prefix}_interval"] or None,
            max(1, self[f"{prefix}_interval_multiplier"]),
            max_failures,
        )
