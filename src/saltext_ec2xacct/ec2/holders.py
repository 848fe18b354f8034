"""Waits for a volume, an interface or a private address whose holder is about to let it go."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.account import Account

T = TypeVar("T")

#: EC2 frees a thing a little after its holder has ended, so a refusal with no holder is retried.
_TRIES_WITHOUT_HOLDER = 8


def outlast(
    call: Callable[[], T],
    pace: waiting.Pace,
    in_use: Callable[[AwsError], bool],
    is_leaving: Callable[[], bool | None],
) -> T:
    """Repeat a call that is refused as ``in_use``, for as long as the holder is leaving.

    ``is_leaving`` gives None if EC2 shows no holder.
    """
    unexplained = 0

    def passing(error: AwsError) -> bool:
        nonlocal unexplained
        if not in_use(error):
            return False
        leaving = None
        with contextlib.suppress(AwsError):  # The first refusal is the error to report.
            leaving = is_leaving()
        unexplained += leaving is None
        return unexplained <= _TRIES_WITHOUT_HOLDER if leaving is None else leaving

    return waiting.while_refused(call, pace, passing)


def outlast_network(account: Account, request: query.Params, call: Callable[[], T]) -> T:
    """Launch or make an interface, once no ending host has what the request names."""
    entries = [request, *request.get("NetworkInterfaces", ())]
    entries += [listed for entry in entries for listed in entry.get("PrivateIpAddresses", ())]
    filters = [
        query.exactly(f"network-interface.{name}", *named)
        for name, key in (
            ("network-interface-id", "NetworkInterfaceId"),
            ("addresses.private-ip-address", "PrivateIpAddress"),
        )
        if (named := [entry[key] for entry in entries if key in entry])
    ]

    def is_leaving() -> bool | None:
        found = [one for wanted in filters for one in instances.search(account, wanted)]
        states = {instance.state for instance in found} - {"terminated"}
        return "shutting-down" in states if states else None

    codes = ("InvalidNetworkInterface.InUse", "InvalidIPAddress.InUse")
    return outlast(call, waiting.STATE_CHANGE, lambda error: error.code in codes, is_leaving)
