"""Tells who a provider is."""

from saltext_ec2xacct.config import drivers
from saltext_ec2xacct.functions.calls import Call


def whoami(call: Call) -> dict[str, object]:
    call.is_function()
    account = call.provider.as_enabled().account(call.region)
    account.check_guard()
    hops = [
        {"role_arn": hop.role_arn, "arn": account.arn(depth), "expiry": account.expiry(depth)}
        for depth, hop in enumerate(account.identity.hops, 1)
    ]
    source = {"kind": str(account.identity.source), "arn": account.arn(0)}
    arn = account.arn()
    return {
        "source": source | {"expiry": account.expiry(0)},
        "hops": hops,
        "arn": arn,
        "account_id": arn.split(":")[4],
        "region": account.region,
        "expiry": account.expiry(len(hops)),
        **drivers.report(drivers.OURS),
    }
