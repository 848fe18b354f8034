"""Gives a runner's arguments as they were typed. Salt reads them as YAML, to which 007 is 7."""

from collections.abc import Iterable
from collections.abc import Mapping
from typing import Any

import salt.utils.args
import yaml

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError

#: The default of a runner's argument. None would hide ``name=null``, which must not mean "all".
#: It is text because Salt puts the defaults of a reactor's call into the job's event.
ABSENT = "(not given)"


class _AsText(yaml.SafeLoader):
    pass


for _kind in ("int", "float", "bool", "timestamp"):
    _AsText.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def read(opts: Mapping[str, Any], function: str, given: Mapping[str, object]) -> dict[str, object]:
    """Give the arguments of one of our runners, with None for those that are absent."""
    refuse_empty(function, given)
    found = with_text(opts, function, given)
    refuse_numbers(function, {key: found.get(key) for key in ("name", "names", "tag")})
    return {key: None if value == ABSENT else value for key, value in found.items()}


def with_text(
    opts: Mapping[str, Any], function: str, given: Mapping[str, object]
) -> dict[str, object]:
    """Put back the text of numbers. ``given`` is in the order of the function's parameters."""
    found = dict(given)
    for key, word in _words(opts, function, list(given)).items():
        value = given.get(key)
        nested = isinstance(value, list | Mapping)
        if (nested or values.holds_number(value)) and salt.utils.args.yamlify_arg(word) == value:
            found[key] = yaml.load(word, _AsText) if nested else word
    return found


def as_tags(
    opts: Mapping[str, Any], function: str, given: Mapping[str, object], tags: Iterable[str]
) -> dict[str, object]:
    """Give the arguments that are ``tags`` as text, even those that YAML reads as true or null."""
    found, words = with_text(opts, function, given), _words(opts, function, list(given))
    return {
        key: words[key]
        if key in words
        and isinstance(given[key], bool | None)
        and salt.utils.args.yamlify_arg(words[key]) is given[key]
        else found[key]
        for key in tags
    }


def refuse_numbers(function: str, given: Mapping[str, object]) -> None:
    """Refuse numbers in arguments that choose instances by text."""
    for key, value in given.items():
        if values.holds_number(value):
            raise ConfigError(
                f"{function}: YAML read {key} as a number, and may have changed it, as it makes 7 "
                "of 007. Put it in quotes, and on a command line in two pairs: '\"007\"'."
            )


def refuse_empty(function: str, given: Mapping[str, object]) -> None:
    """Refuse what a variable that was not set leaves. Ignoring it would widen the command."""
    for key, value in given.items():
        if not values.listed(value):
            raise ConfigError(f"{function}: {key} is empty. Give a value, or leave it out.")


def _words(opts: Mapping[str, Any], function: str, parameters: list[str]) -> dict[str, str]:
    """Give the text of each argument, if this process's command line called the function."""
    found: dict[str, str] = {}
    positions = iter(parameters)
    for word in opts.get("arg", ()) if opts.get("fun") == function else ():
        key, text = salt.utils.args.parse_kwarg(word) if isinstance(word, str) else ("", "")
        if key in found:  # Salt keeps the last, which can widen a filter.
            raise ConfigError(
                f"{function}: {key} is given more than once. Give it once, with commas "
                "between several values."
            )
        if key:
            found[key] = text
        elif parameter := next(positions, None):
            found[parameter] = word
    return found
