"""The arguments that widen what an apply may do. A plan takes the same, and saves them."""

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.reconcile.steps import Act

#: The acts that only an argument allows.
_ON_REQUEST: dict[str, Act] = {"adopt": "adopt", "allow_stop": "resize", "allow_destroy": "destroy"}


def is_on(args: arguments.Given, flag: str) -> bool:
    """Read a flag. An absent one is None, so that a saved plan can refuse an explicit False."""
    return args.get(flag) is not None and values.boolean(args[flag], flag)


def allowed(args: arguments.Given) -> list[Act]:
    """Give the acts that an apply with these arguments may take."""
    requested = (act for flag, act in _ON_REQUEST.items() if is_on(args, flag))
    return ["create", "finish", "update", *requested]
