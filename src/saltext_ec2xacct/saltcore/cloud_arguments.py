"""Refuses arguments with which the ``cloud`` runner or module would do more than was typed."""

from collections.abc import Mapping
from typing import Any

import salt.utils.args

from saltext_ec2xacct import spelling
from saltext_ec2xacct.config import typed
from saltext_ec2xacct.errors import ConfigError

Arguments = Mapping[str, object]

_NAMES = ("name", "names", "instance", "instances")
#: What looks as if it narrowed or aimed a function, and core passes over in silence.
_IGNORED = {
    "map_run": ("names", "instance", "instances", "provider", "role_arn", "destroy"),
    "profile": ("provider", "role_arn"),
}


def read(
    opts: Mapping[str, Any], function: str, given: Arguments, kwargs: Arguments
) -> dict[str, object]:
    """Give a runner's arguments, less ``test`` and what the publisher adds."""
    kwargs = salt.utils.args.clean_kwargs(**kwargs)
    every = {**given, **kwargs}
    # The others are settings, which are YAML.
    tagging = function == "action" and given.get("func") in ("set_tags", "del_tags")
    texts = [key for key in every if key in _NAMES or tagging]
    as_typed = typed.with_text(opts, f"cloud.{function}", every)
    every |= {key: as_typed[key] for key in texts}
    check(function, every, kwargs)
    return {key: value for key, value in every.items() if key != "test"}


def check(function: str, given: Arguments, kwargs: Arguments) -> None:
    """Check a call. ``given`` has its parameters, and ``kwargs`` what was passed by name."""
    where, every = f"cloud.{function}", {**given, **kwargs}
    typed.refuse_numbers(where, {key: every.get(key) for key in _NAMES})
    needed = {key: kwargs[key] for key in ("test", "location", "instance_id") if key in kwargs}
    if function != "action":  # Elsewhere these are settings, which null unsets.
        needed = {key: value for key, value in needed.items() if key == "test"}
    if function in ("create", "destroy"):
        needed |= {key: given[key] for key in ("names", "instances") if key in given}
    typed.refuse_empty(where, needed)
    for key in kwargs:
        letters = spelling.squash(key)
        if key != "test" and (letters == "dryrun" or sorted(letters) == sorted("test")):
            raise ConfigError(f"{where} has no argument {key!r}. To rehearse, write test=True.")
        if key in _IGNORED.get(function, ()) and kwargs[key]:
            raise ConfigError(
                f"{where} has no argument {key!r}, and would go on without it. Nothing was done."
            )
