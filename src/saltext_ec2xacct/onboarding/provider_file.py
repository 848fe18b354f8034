"""The text of a generated provider file, and what a later run reads back from it."""

import json
import pathlib
import re
import textwrap
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field

import salt.utils.yaml
import yaml

from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.errors import ConfigError

_FORMAT = 2
_MARK = "# Written by salt-run ec2xacct.providers, format "
_RETIRED = re.compile(r"^# retired: ([0-9]{12}) (\".*\")$", re.MULTILINE)
#: What the run gave each account, so that the next can tell what has been changed by hand.
_GENERATED = re.compile(r"^# generated: (\{.*\})$", re.MULTILINE)
_KEPT = re.compile(r"^# kept: ([0-9]{12}) (\{.*\})$", re.MULTILINE)
#: Stands for each account's id in what was generated.
ANY_ACCOUNT = "ACCOUNT_ID"
#: A file of format 1 does not say what was generated, so these keys count as generated in it.
_FROM_ARGUMENTS = (
    *("driver", "extends", "role_arn", "allowed_account_ids"),
    *("location", "locations", "external_id"),
)
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Entry:
    alias: str
    account_id: str
    account_name: str
    settings: Document
    #: What was added or changed by hand, which beats ``settings``.
    own: Document = field(default_factory=dict)


@dataclass(frozen=True)
class Earlier:
    """What an earlier run left."""

    #: Aliases by account id.
    current: dict[str, str] = field(default_factory=dict)
    retired: dict[str, str] = field(default_factory=dict)
    #: What the file holds under each alias.
    entries: dict[str, Document] = field(default_factory=dict)
    #: By account id, what was added or changed by hand. It outlasts the account's absence.
    own: dict[str, Document] = field(default_factory=dict)


class _Dumper(salt.utils.yaml.SafeOrderedDumper):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        """Write each value out, since two entries' anchors would have the same names."""
        return True


def _literal(value: object) -> str:
    """Write JSON, which is YAML too, with nothing that Jinja or a line reader would act on."""

    def escaped(char: re.Match[str]) -> str:
        return f"\\u{ord(char[0]):04x}"

    # Only the unprintable is escaped: YAML does not join JSON's surrogate pairs.
    text = json.dumps(value, ensure_ascii=False, default=str)
    unsafe = "[{}\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]"
    return _JSON_TEXT.sub(lambda quoted: re.sub(unsafe, escaped, quoted[0]), text)


def render(entries: Sequence[Entry], generated: Document, earlier: Earlier) -> str:
    """Write the file. ``generated`` is any account's settings, and ``earlier`` those now gone."""
    lines = [
        f"{_MARK}{_FORMAT}.",
        "# The next run keeps each account's alias, and any setting that you add or change under",
        "# it, such as enabled: False. It drops your comments, and needs these of its own.",
        f"# generated: {_literal(generated)}",
    ]
    for account_id, alias in sorted(earlier.retired.items()):
        lines.append(f"# retired: {account_id} {_literal(alias)}")
        if own := earlier.own.get(account_id):
            lines.append(f"# kept: {account_id} {_literal(own)}")
    for entry in sorted(entries, key=lambda entry: entry.alias):
        # The name is a comment: as a value, Salt would follow one that starts with sdb://.
        lines += ["", f"# {_literal(entry.account_name)}", f"{_literal(entry.alias)}:"]
        usual = (key for key in entry.settings if key not in entry.own)
        lines += [f"  {key}: {_literal(entry.settings[key])}" for key in usual]
        if entry.own:
            text = yaml.dump(entry.own, Dumper=_Dumper, sort_keys=False, default_flow_style=False)
            lines.append(textwrap.indent(text, "  ").removesuffix("\n"))
    return "\n".join(lines) + "\n"


def _by_hand(entry: Document, account_id: str, generated: str | None) -> Document:
    """Pick out the settings that differ from what was generated for the account."""
    if generated is None:
        return {k: v for k, v in entry.items() if k not in _FROM_ARGUMENTS and v is not None}
    usual = json.loads(generated.replace(ANY_ACCOUNT, account_id))
    return {key: value for key, value in entry.items() if key not in usual or value != usual[key]}


def account_of(entry: object) -> str | None:
    """Give the one account that a generated entry is held to."""
    allowed = entry.get("allowed_account_ids") if isinstance(entry, Mapping) else None
    return str(allowed[0]) if isinstance(allowed, list) and len(allowed) == 1 else None


def read(path: pathlib.Path) -> Earlier:
    """Read an earlier run's file. Raise unless it is absent, empty or ours."""
    if not path.exists():
        return Earlier()
    if not path.is_file():
        raise ConfigError(f"file: {path} is not a file. Name one, such as org.conf.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text:
        return Earlier()
    if not text.startswith(_MARK):
        raise ConfigError(
            f"file: {path} was not written by ec2xacct.providers, and is left alone. "
            "Name another, or remove it."
        )
    if not text.startswith((f"{_MARK}1.", f"{_MARK}{_FORMAT}.")):
        raise ConfigError(f"file: {path} is in a newer format. Upgrade saltext-ec2xacct.")
    try:
        entries = dict(salt.utils.yaml.safe_load(text) or {})
        retired = {key: json.loads(alias) for key, alias in _RETIRED.findall(text)}
        own = {key: json.loads(settings) for key, settings in _KEPT.findall(text)}
        generated = next(iter(_GENERATED.findall(text)), None)
        json.loads(generated or "{}")
    except (salt.utils.yaml.YAMLError, TypeError, ValueError):
        raise ConfigError(f"file: {path} is damaged. Restore it, or remove it.") from None
    current: dict[str, str] = {}
    for alias, entry in entries.items():
        account_id = account_of(entry)
        if account_id is None or account_id in current:
            raise ConfigError(
                f"file: provider {alias!r} was added to {path} by hand, and would be lost. "
                "Move it to a file of its own."
            )
        current[account_id] = str(alias)
        own[account_id] = _by_hand(entry, account_id, generated)
    return Earlier(current, retired, entries, own)
