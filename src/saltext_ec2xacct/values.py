"""Reads YAML and command-line values as the kind that is wanted.

``where`` always names the setting. Errors give a value's kind, never the value: it may be a secret.
"""

import datetime
import decimal
import itertools
import math
import re
from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any
from typing import TypeVar

from saltext_ec2xacct.errors import ConfigError

K = TypeVar("K")
T = TypeVar("T")
#: Turns a value into its kind, or raises an error that names the setting.
Reader = Callable[[object, str], T]

_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "off", "0"), False)

#: The most that one setting may hold, with YAML's aliases expanded.
_MOST_VALUES, _MOST_CHARACTERS = 100_000, 10_000_000


def is_unset(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def without_unset(settings: Mapping[K, T]) -> dict[K, T]:
    return {key: value for key, value in settings.items() if not is_unset(value)}


def is_link(value: object) -> bool:
    return isinstance(value, str) and value.startswith("sdb://")


def _walk(value: object) -> Iterator[object]:
    """Yield a value and all that it holds. With YAML's aliases, there may be no end."""
    pending = [iter([value])]
    while pending:
        for item in pending[-1]:
            yield item
            if isinstance(item, Mapping | list | tuple):
                pending.append(iter(item.values() if isinstance(item, Mapping) else item))
                break
        else:
            pending.pop()


def holds_number(value: object) -> bool:
    """Tell whether YAML made a number of a value, or of any item or key in it."""
    items = itertools.islice(_walk(value), _MOST_VALUES)
    parts = (part for item in items for part in (item if isinstance(item, Mapping) else [item]))
    return any(type(part) in (int, float) for part in parts)


def refuse_link(value: object, where: str) -> None:
    """Refuse an ``sdb://`` link that is still in a value, for Salt found nothing behind it."""
    if link := next(filter(is_link, itertools.islice(_walk(value), _MOST_VALUES)), None):
        raise ConfigError(
            f"{where} is the link {link}, which resolves to nothing. Going on could reach the "
            "wrong account or region. Give it a value, and check its sdb profile."
        )


def refuse_oversize(settings: Mapping[K, object], where: str) -> None:
    """Refuse a setting that YAML's aliases have made too large to copy, send or print."""
    for key in settings:
        characters = 0
        for count, item in enumerate(
            () if key in ("profiles", "providers") else _walk(settings[key])
        ):
            characters += len(item) if isinstance(item, str | bytes) else 0
            if count > _MOST_VALUES or characters > _MOST_CHARACTERS:
                raise ConfigError(
                    f"{where}: {key} is too large. A setting may hold {_MOST_VALUES:,} values and "
                    f"{_MOST_CHARACTERS:,} characters. Check it for YAML aliases that multiply."
                )


def wrong_kind(where: str, wanted: str, value: object) -> ConfigError:
    kinds = (
        (bool, "true or false"),
        (int | float, "a number"),
        (str, "other text"),
        (list | tuple, "a list"),
        (Mapping, "a mapping"),
        (type(None), "nothing"),
    )
    found = next((name for kind, name in kinds if isinstance(value, kind)), type(value).__name__)
    return ConfigError(f"{where} must be {wanted}, but holds {found}.")


def text(value: object, where: str) -> str:
    if isinstance(value, bool):
        raise ConfigError(
            f"{where} must be text, but YAML read it as {str(value).lower()}. Put it in quotes."
        )
    if isinstance(value, str):
        if re.search("[\x00\ud800-\udfff]", value):
            raise ConfigError(f"{where} is not valid UTF-8 text. Save it as UTF-8.")
        return value
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return format(decimal.Decimal(repr(value)), "f")
    if isinstance(value, datetime.date):
        return value.isoformat()
    raise wrong_kind(where, "text", value)


def word(value: object, where: str) -> str:
    """Read text in which surrounding space can only be a slip, such as an id or an ARN."""
    return text(value, where).strip()


def listed(value: object) -> list[Any]:
    """Give one value, or a list of them, as a list."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if not is_unset(item)]


def words(value: object, where: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (word(item, where) for item in listed(value)))))


def comma_words(value: object, where: str) -> list[str]:
    """Read a list, or the comma-separated text that stands for one on a command line."""
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    return words(value, where)


def boolean(value: object, where: str) -> bool:
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and value.strip().lower() in _TRUTH:
        return _TRUTH[value.strip().lower()]
    raise wrong_kind(where, "true or false", value)


def number(value: object, where: str, low: float = 0) -> float:
    try:
        readable = isinstance(value, str | int | float) and not isinstance(value, bool)
        result = float(str(value)) if readable else math.nan
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise wrong_kind(where, "a number", value)
    if result < low:
        raise ConfigError(f"{where} must be {low:g} or more.")
    return result


def integer(value: object, where: str, low: int = 0, high: int = 2**53) -> int:
    result = number(value, where, low)
    if not result.is_integer():
        raise ConfigError(f"{where} must be a whole number.")
    if result > high:
        raise ConfigError(f"{where} must be from {low} to {high}.")
    return int(result)


def mapping(value: object, where: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise wrong_kind(where, "a mapping of names to values", value)
    return value


def text_mapping(value: object, where: str) -> dict[str, str]:
    """Read tags and the like. A null value is unset; empty text is a value."""
    return {
        text(key, f"{where}: a key"): text(item, f"{where}: {key}")
        for key, item in mapping(value, where).items()
        if item is not None
    }


def choice(value: object, where: str, allowed: Iterable[str]) -> str:
    result = word(value, where)
    if result not in allowed:
        raise ConfigError(f"{where} must be one of: {', '.join(allowed)}.")
    return result


def account_id(value: object, where: str) -> str:
    result = word(value, where)
    if re.fullmatch(r"[0-9]{4}-[0-9]{4}-[0-9]{4}", result):  # As the AWS console shows it.
        return result.replace("-", "")
    if re.fullmatch("[0-9]{12}", result):
        return result
    if isinstance(value, int) and len(result) < 12:
        raise ConfigError(
            f"{where}: {result} is not a 12-digit account id. YAML drops a leading zero from "
            "a number, so put the id in quotes."
        )
    raise ConfigError(f"{where}: {result!r} is not a 12-digit account id.")


def region(value: object, where: str) -> str:
    refuse_link(value, where)
    result = word(value, where)
    if re.fullmatch("[a-z]+(-[a-z]+)+-[0-9]+[a-z]", result):
        raise ConfigError(f"{where}: {result} is a zone. Its region is {result[:-1]}.")
    if not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", result):
        raise ConfigError(f"{where}: {result!r} is not a region, such as us-east-1.")
    return result


def is_file_name(name: str) -> bool:
    """Tell whether text, such as a Name tag, can safely be one component of a path."""
    fits = 0 < len(name.encode(errors="replace")) <= 250
    return fits and name not in (".", "..") and "/" not in name and "\0" not in name
