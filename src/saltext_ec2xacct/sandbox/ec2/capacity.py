"""Launches that EC2 has no room for, and the reach of a launch's client token."""

from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.world import Shortage

_FULL_SUBNET = "InsufficientFreeAddressesInSubnet"
#: Dollars an hour, for any size.
_SPOT_PRICE = 0.002


def _place(job: Job) -> tuple[str | None, str | None]:
    """Give the subnet and the zone that a call names, itself or through its interfaces."""
    for entry in (job.params, *job.structures("NetworkInterface")):
        supplied = job.store.enis.get(entry.get("NetworkInterfaceId"))
        subnet = supplied.subnet if supplied else network.subnet(job, entry.get("SubnetId", ""))
        if subnet:
            return subnet.id, subnet.availability_zone
    return None, job.params.get("Placement.AvailabilityZone")


def token_key(job: Job) -> str | None:
    """Give what a call's client token is known by. A launch's holds only in the zone it names."""
    token = job.params.get("ClientToken")
    zone = _place(job)[1] if token and job.action == "RunInstances" else None
    return f"{zone} {token}" if zone else token


def _shortage(job: Job, size: str | None, market: str | None) -> Shortage | None:
    subnet, zone = _place(job)
    for one in () if job.admin else job.world.shortages:
        pairs = ((one.size, size), (one.zone, zone), (one.subnet, subnet), (one.market, market))
        if all(short in (None, asked) for short, asked in pairs):
            return one
    return None


def check(job: Job) -> str | None:
    """Refuse a launch that there is no room for, or give the StateReason that it will end with."""
    token = token_key(job) or ""
    if job.place.refused_tokens.get(token, job.params) != job.params:
        message = "Arguments on this idempotent request are inconsistent with the previous request."
        raise Refusal("IdempotentParameterMismatch", message)
    market = job.params.get("InstanceMarketOptions.MarketType", "on-demand")
    shortage = _shortage(job, job.params.get("InstanceType"), market)
    if float(job.params.get("InstanceMarketOptions.SpotOptions.MaxPrice", "inf")) < _SPOT_PRICE:
        shortage = Shortage(None, None, None, market, "SpotMaxPriceTooLow", late=False)
    if shortage is None:
        return None
    if shortage.late:
        return f"Server.{shortage.code}: Insufficient capacity to satisfy instance request"
    if token:
        job.place.refused_tokens[token] = job.params
    status = 500 if shortage.code.endswith("Capacity") else 400
    raise Refusal(shortage.code, "There is no room for this launch.", status)


def create_interface(job: Job) -> bytes:
    shortage = _shortage(job, None, None)
    if shortage and shortage.code == _FULL_SUBNET:
        raise Refusal(_FULL_SUBNET, "The subnet has too few free addresses.")
    return network.create_interface(job)
