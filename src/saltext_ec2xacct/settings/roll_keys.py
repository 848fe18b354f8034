"""The keys of a host that say how it is replaced."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings.setting import Setting
from saltext_ec2xacct.settings.setting import section

_CALL_KEYS = ("call", "result", "timeout")


@dataclass(frozen=True)
class Call:
    """A Salt function to run on a host's minion."""

    function: str
    #: As they would follow the function on salt's command line.
    arguments: tuple[str, ...] = ()
    #: The one result that passes, if one is stated. It is wrapped, since it may be None.
    expected: tuple[object] | None = None
    timeout: float | None = None


def _call(item: object, where: str) -> Call:
    entry = item if isinstance(item, Mapping) else {"call": item}
    for key, guess in spelling.unknown_keys(entry, _CALL_KEYS).items():
        advice = f"Write {guess}." if guess else "If it is part of the call, quote the whole call."
        raise ConfigError(f"{where} has {key!r}, and takes {', '.join(_CALL_KEYS)}. {advice}")
    written = entry.get("call")
    words = [] if values.is_unset(written) else kinds.ARGUMENTS.read(written, where)
    if not words or not re.fullmatch(r"[^\W\d][\w-]*\.[\w.-]+", words[0]):
        raise ConfigError(f"{where} needs a call that starts with a function, such as test.ping.")
    timeout = entry.get("timeout")
    return Call(
        words[0],
        tuple(words[1:]),
        (entry["result"],) if "result" in entry else None,
        None if timeout is None else values.number(timeout, f"{where}: timeout"),
    )


def _calls(value: object, where: str) -> list[Call]:
    items = enumerate(values.listed(value), 1)
    return [_call(item, f"{where}: item {number}") for number, item in items]


_CALLS = kinds.Kind(_calls, {"type": ["string", "array", "object"]})

REPLACING = section(
    "host",
    Setting(
        "health_check",
        _CALLS,
        "The [Salt calls](rolling.md#calls) that a successor must pass before the old instance is "
        "ended. A minion is not replaced without them.",
        default=[],
        secret="command",
        off_if_false=True,
    ),
    Setting(
        "drain",
        _CALLS,
        "The calls to run on the old minion before it is stopped.",
        default=[],
        secret="command",
        off_if_false=True,
    ),
    Setting(
        "undrain",
        _CALLS,
        "The calls to run on the old minion if it is given back.",
        default=[],
        secret="command",
        off_if_false=True,
    ),
    Setting(
        "health_timeout",
        kinds.NUMBER,
        "Seconds for each of those calls to pass, for EC2's status checks, and for an old minion "
        "to answer again.",
        default=600,
    ),
    Setting(
        "snapshot_on_replace",
        kinds.BOOLEAN,
        "Whether the volumes that a successor takes over are snapshotted first.",
        default=True,
    ),
)

SECTIONS = {"replacing": REPLACING}
