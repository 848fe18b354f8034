"""Finds slips in writing the configuration keys, which ``settings/`` declares."""

import functools
from collections.abc import Iterable

from saltext_ec2xacct import spelling
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.settings import table

#: The keys that have no effect in a profile. ``enabled`` there may be the user's own key.
PROVIDER_ONLY = tuple(key for key in table.in_scope("provider") if key != "enabled")
HOST = table.in_scope("host")
HOST_OR_MAIN = table.in_scope("host_or_main")
#: Every key of the driver's own.
KNOWN = frozenset(table.names(lambda setting: setting.scope != "salt"))
#: Salt's own keys, some of which look like slips for ours.
_CORE = ("profile", "profiles", *table.in_scope("salt"))

_SYNONYMS = {other: key for key in table.SETTINGS for other in table.SETTINGS[key].other_names}


def slips(keys: Iterable[object], *, in_provider: bool = False) -> dict[str, str]:
    """Map each key that is a slip for one of ours to that one. People's own keys resemble none."""
    found = {str(key): meant(key) for key in keys}
    if in_provider and "profile" in found:  # In a host it is Salt's, but here it can only be AWS's.
        found["profile"] = "aws_profile"
    return {key: ours for key, ours in found.items() if ours}


def meant(key: object) -> str | None:
    """Give the key that an unknown one is a slip for, if any."""
    return None if key in KNOWN or key in _CORE else _meant(str(key))


@functools.cache
def _meant(key: str) -> str | None:
    if synonym := spelling.unknown_keys([key], (), 1, _SYNONYMS)[key]:
        return synonym
    if (guess := spelling.unknown_keys([key], KNOWN)[key]) and spelling.is_slip(key, guess):
        return guess
    if key[:1].isupper() and key in model.shape_of("RunInstances").members:
        return f"launch_options: {key}"
    return None


@functools.cache
def node_fields() -> frozenset[str]:
    """List the fields of an instance as a listing or a cache event shows it."""
    members = transport.service_model("ec2").shape_for("Instance").members
    return frozenset(shape.serialization.get("name", name) for name, shape in members.items())
