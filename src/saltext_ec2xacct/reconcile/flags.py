"""The arguments that widen what an apply may do. A plan takes the same, and saves them."""

from collections.abc import Sequence

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.reconcile.steps import Act

#: The acts that only an argument allows.
_ON_REQUEST: dict[str, Act] = {
    "adopt": "adopt",
    "allow_stop": "resize",
    "allow_destroy": "destroy",
    "allow_replace": "replace",
}


def is_on(args: arguments.Given, flag: str) -> bool:
    """Read a flag. An absent one is None, so that a saved plan can refuse an explicit False."""
    return args.get(flag) is not None and values.boolean(args[flag], flag)


def allowed(args: arguments.Given) -> list[Act]:
    """Give the acts that an apply with these arguments may take."""
    requested = (act for flag, act in _ON_REQUEST.items() if is_on(args, flag))
    return ["create", "finish", "recover", "update", *requested]


def picked(args: arguments.Given, configs: Sequence[HostConfig]) -> list[str]:
    """Give the names in ``replace=``, each of which must be a chosen host's."""
    names = arguments.some(args.get("replace"), "replace")
    known = {name for config in configs for name in (config.name, str(config.key))}
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(f"replace names {', '.join(unknown)}, which is not among these hosts.")
    return names


def batch(args: arguments.Given) -> int:
    """Give how many hosts may be down at once to be replaced."""
    return 1 if args.get("batch") is None else values.integer(args["batch"], "batch", 1)
