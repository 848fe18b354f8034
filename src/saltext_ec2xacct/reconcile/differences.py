"""One way in which an instance is not as its host is configured."""

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field
from typing import Literal

#: ``new_instance`` is whatever an apply never changes.
How = Literal["in_place", "stop", "new_instance"]
Value = str | int | bool | list[str] | None


@dataclass(frozen=True)
class Difference:
    setting: str
    old: Value
    new: Value
    how: How = "new_instance"
    #: What else to know before the change, or why it is refused.
    note: str = ""
    refused: bool = False
    #: Makes a change in place. Differences that one call settles share it.
    change: Callable[[], object] | None = field(default=None, compare=False)

    @property
    def refusal(self) -> str:
        return f"Changing {self.setting} is refused. {self.note}"

    def row(self) -> dict[str, Value]:
        return {
            "setting": self.setting,
            "old": self.old,
            "new": self.new,
            "how": self.how,
            "note": self.note,
            "refused": self.refused,
        }
