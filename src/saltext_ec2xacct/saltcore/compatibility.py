"""Checks that core's methods are those that the driver was written to wrap."""

import functools
import inspect

import salt.cloud
import salt.version

from saltext_ec2xacct.errors import Failure

#: The methods that are wrapped or called, each with its parameters.
EXPECTED = {
    "Cloud.create": "vm_ local_master sync_sleep",
    "Cloud.destroy": "names cached",
    "Cloud.do_action": "names kwargs",
    "Cloud.do_function": "prov func kwargs",
    "Cloud.extras": "extra_",
    "Cloud.get_running_by_names": "names query cached profile",
    "Cloud.image_list": "lookup",
    "Cloud.location_list": "lookup",
    "Cloud.lookup_providers": "lookup",
    "Cloud.map_providers_parallel": "query cached",
    "Cloud.run_profile": "profile names vm_overrides",
    "Cloud.size_list": "lookup",
    "CloudClient.extra_action": "names provider action kwargs",
    "Map.delete_map": "query",
    "Map.get_vmnames_by_action": "action",
    "Map.interpolated_map": "query cached",
    "Map.map_data": "cached",
    "Map.read": "",
    "Map.run_map": "dmap",
}


def parameters(owner: object, name: str) -> str | None:
    """Give the names of a method's parameters after ``self``, or None if it is missing."""
    method = getattr(owner, name, None)
    return " ".join(list(inspect.signature(method).parameters)[1:]) if callable(method) else None


@functools.cache
def mismatches() -> tuple[str, ...]:
    """Give the methods that this Salt lacks, or has with other parameters."""
    found = {}
    for path in EXPECTED:
        owner, _, name = path.partition(".")
        found[path] = parameters(getattr(salt.cloud, owner, None), name)
    # Early releases of Salt 3006 have no sync_sleep, which is only passed on.
    found["Cloud.create"] = (found["Cloud.create"] or "").removesuffix(
        " sync_sleep"
    ) + " sync_sleep"
    return tuple(path for path in EXPECTED if found[path] != EXPECTED[path])


def complaint() -> str:
    return (
        f"Salt {salt.version.__version__} has changed {', '.join(mismatches())} in salt.cloud, "
        "which the ec2 driver relies on to act in the right account. It can still list, but "
        "refuses every change. Upgrade saltext-ec2xacct, or go back to the earlier Salt."
    )


def require() -> None:
    """Refuse a change unless core is as expected."""
    if mismatches():
        raise Failure(complaint())
