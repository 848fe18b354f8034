"""What the reports' texts share."""

import textwrap
from collections.abc import Mapping
from typing import Any

from saltext_ec2xacct.text import plain

#: What a runner returns.
Report = Mapping[str, Any]


def beneath(message: str) -> list[str]:
    """Wrap and indent a message, to go beneath the line that it explains."""
    wrapped = textwrap.wrap(message, 96, break_long_words=False, break_on_hyphens=False)
    return [f"    {plain(line)}" for line in wrapped]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
