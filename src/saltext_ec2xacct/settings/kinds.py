"""The kinds of value that settings have: a reader for each, and its JSON Schema."""

import functools
import json
import re
import shlex
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Kind:
    read: values.Reader[Any]
    #: What an editor accepts. It may allow more than ``read`` does, and never less.
    schema: Schema


_TEXT: Schema = {"type": ["string", "number"]}
_TEXTS: Schema = {"type": ["string", "number", "array"]}
_MAPPING: Schema = {"type": "object"}
_QUOTED_NUMBER = r"^\s*[+-]?[0-9_.]+([eE][+-]?[0-9]+)?\s*$"
#: A schema's patterns have no flag for ignoring case.
_QUOTED_BOOLEAN = re.sub(
    "[a-z]",
    lambda letter: f"[{letter[0]}{letter[0].upper()}]",
    "^ *(true|false|yes|no|on|off|0|1) *$",
)

#: Text as it is written.
TEXT = Kind(values.text, _TEXT)
#: Text less any space around it, such as an id.
WORD = Kind(values.word, _TEXT)
#: One word or a list of them.
WORDS = Kind(values.words, _TEXTS)
#: The same, or text with commas.
COMMA_WORDS = Kind(values.comma_words, _TEXTS)
REGION = Kind(values.region, _TEXT)
BOOLEAN = Kind(
    values.boolean,
    {
        "type": ["boolean", "integer", "string"],
        "minimum": 0,
        "maximum": 1,
        "pattern": _QUOTED_BOOLEAN,
    },
)
MAPPING = Kind(values.mapping, _MAPPING)
TEXT_MAPPING = Kind(values.text_mapping, _MAPPING)


def number(low: float = 0) -> Kind:
    schema = {"type": ["number", "string"], "minimum": low, "pattern": _QUOTED_NUMBER}
    return Kind(functools.partial(values.number, low=low), schema)


def integer(low: int = 0, high: int | None = None) -> Kind:
    schema = {"type": ["integer", "string"], "minimum": low, "pattern": _QUOTED_NUMBER}
    if high is None:
        return Kind(functools.partial(values.integer, low=low), schema)
    return Kind(functools.partial(values.integer, low=low, high=high), schema | {"maximum": high})


NUMBER, INTEGER = number(), integer()


def choice(*allowed: str) -> Kind:
    return Kind(functools.partial(values.choice, allowed=allowed), {"enum": list(allowed)})


def as_written(*json_types: str) -> Kind:
    """Give the kind of a value that is checked where it is used, by Salt or by EC2's model."""
    return Kind(lambda value, _where: value, {"type": list(json_types)} if json_types else {})


def sts_name(longest: int, marks: str = "_+=,.@-") -> Kind:
    def read(value: object, where: str) -> str:
        name = values.word(value, where)
        if not re.fullmatch(f"[A-Za-z0-9{re.escape(marks)}]{{2,{longest}}}", name):
            raise ConfigError(f"{where} must be 2 to {longest} letters, digits or {marks}")
        return name

    return Kind(read, _TEXT)


def _account_ids(value: object, where: str) -> list[str]:
    listed = values.listed(value.replace(",", " ").split() if isinstance(value, str) else value)
    return [values.account_id(item, where) for item in listed]


def _image_owners(value: object, where: str) -> list[str]:
    def owner(item: object) -> str:
        word = values.word(item, where)
        return word if re.fullmatch("[a-z][a-z-]*", word) else values.account_id(item, where)

    listed = values.comma_words(value, where) if isinstance(value, str) else values.listed(value)
    return [owner(item) for item in listed]


def _texts(value: object, where: str) -> list[str]:
    return list(dict.fromkeys(values.text(item, where) for item in values.listed(value)))


def _regions(value: object, where: str) -> list[str]:
    return [values.region(item, where) for item in values.comma_words(value, where)]


def _domain(value: object, where: str) -> str:
    domain = values.word(value, where)
    if not re.fullmatch(r"[\w.-]*(:[0-9]+)?/?", domain):
        raise ConfigError(f"{where} is a domain, such as amazonaws.com. A URL goes in endpoint.")
    return domain


def _session_seconds(value: object, where: str) -> int:
    return values.integer(value, f"{where} (seconds)", 900, 43200)


def _session_tags(value: object, where: str) -> tuple[tuple[str, str], ...]:
    tags = values.text_mapping(value, where)
    if len(tags) > 50 or any(not 0 < len(key) <= 128 or len(tags[key]) > 256 for key in tags):
        raise ConfigError(f"{where} allows 50 tags, with keys to 128 characters and values to 256.")
    if len({key.lower() for key in tags}) < len(tags):
        raise ConfigError(f"{where} has keys that differ only in case, which STS takes as one.")
    return tuple(sorted(tags.items()))


def _session_policy(value: object, where: str) -> str:
    try:
        document = values.mapping(json.loads(value) if isinstance(value, str) else value, where)
        # YAML reads an unquoted Version as a date.
        packed = json.dumps(document, separators=(",", ":"), default=str)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{where} is not a JSON policy: {error}") from None
    if len(packed) > 2048:
        raise ConfigError(f"{where} has {len(packed)} characters, and STS allows 2048.")
    return packed


def _price(value: object, where: str) -> str:
    amount, written = values.number(value, where), values.word(value, where)
    return written if re.fullmatch("[0-9.]+", written) else values.text(amount, where)


def _text_or_bytes(value: object, where: str) -> str | bytes:
    return value if isinstance(value, bytes) else values.text(value, where)


def _renderer(value: object, where: str) -> str | None:
    try:
        wanted = values.boolean(value, where)
    except ConfigError:
        return values.word(value, where)
    if wanted:
        raise ConfigError(f"{where} must name a renderer, such as jinja, or be False.")
    return None


def _arguments(value: object, where: str) -> list[str]:
    if isinstance(value, list):
        return [values.text(item, where) for item in value]
    try:
        return shlex.split(values.text(value, where))
    except ValueError as error:
        raise ConfigError(f"{where} cannot be split into arguments: {error}.") from error


def _environment(value: object, where: str) -> dict[str, str]:
    env = {
        str(name): str(item) if isinstance(item, bool) else values.text(item, f"{where}: {name}")
        for name, item in values.mapping(value, where).items()
        if item is not None
    }
    for name in env:
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise ConfigError(f"{where}: {name!r} cannot be the name of a variable.")
    return env


def _download_url(value: object, where: str) -> str:
    url = values.word(value, where)
    if not re.fullmatch(r"(https?://[^\s/\[\]]+|https?://\[[\w:]+\][:\d]*|file://)(/\S*)?", url):
        raise ConfigError(f"{where} must be an https://, http:// or file:// URL.")
    if "@" in urllib.parse.urlsplit(url).netloc:
        raise ConfigError(f"{where} cannot hold a password, which others could read in AWS.")
    return url


def _sha256(value: object, where: str) -> str:
    digest = values.word(value, where).lower()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ConfigError(f"{where} must be the 64 hexadecimal digits that sha256sum prints.")
    return digest


def _bucket(value: object, where: str) -> str:
    name = values.word(value, where)
    if not re.fullmatch(r"[\w.-]{3,255}", name, re.ASCII):
        raise ConfigError(
            f"{where} must be a name alone, such as shop-salt. A path goes in prefix."
        )
    return name


def _key_prefix(value: object, where: str) -> str:
    """Read a folder in a bucket, which is the same one with or without its slashes."""
    folder = values.word(value, where).strip("/")
    if re.search(r"[*?$\x00-\x1f]", folder) or {".", ".."} & set(folder.split("/")):
        raise ConfigError(f"{where} cannot have *, ?, $ or a part that is only dots.")
    return folder and f"{folder}/"


def _event_filters(value: object, where: str) -> Mapping[str, Any]:
    filters = values.mapping(value, where)
    for event, rule in filters.items():
        if not isinstance(values.mapping(rule, f"{where}: {event}").get("keys"), list):
            raise ConfigError(f"{where}: {event} needs keys, as a list.")
    return filters


ACCOUNT_IDS = Kind(_account_ids, _TEXTS)
IMAGE_OWNERS = Kind(_image_owners, _TEXTS)
#: One text or a list of them, each as it is written.
TEXTS = Kind(_texts, _TEXTS)
REGIONS = Kind(_regions, _TEXTS)
DOMAIN = Kind(_domain, _TEXT)
SESSION_SECONDS = Kind(_session_seconds, integer(900, 43200).schema)
SESSION_TAGS = Kind(_session_tags, _MAPPING)
SESSION_POLICY = Kind(_session_policy, {"type": ["object", "string"]})
PRICE = Kind(_price, NUMBER.schema)
TEXT_OR_BYTES = Kind(_text_or_bytes, _TEXT)
RENDERER = Kind(_renderer, {"type": ["string", "boolean", "number"]})
#: A command's arguments: a list, or text that is split as a shell would.
ARGUMENTS = Kind(_arguments, _TEXTS)
ENVIRONMENT = Kind(_environment, _MAPPING)
DOWNLOAD_URL = Kind(_download_url, _TEXT)
SHA256 = Kind(_sha256, _TEXT)
BUCKET = Kind(_bucket, _TEXT)
KEY_PREFIX = Kind(_key_prefix, _TEXT)
EVENT_FILTERS = Kind(_event_filters, _MAPPING)
