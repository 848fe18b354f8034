"""Local Zones, and the border groups that keep an elastic IP to its own zones."""

from typing import Any

from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import inside
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.ec2.job import put
from saltext_ec2xacct.sandbox.wire import Refusal

#: Each Local Zone's region, id and border group.
_LOCAL = {"us-west-2-lax-1a": ("us-west-2", "usw2-lax1-az1", "us-west-2-lax-1")}


def teach_moto() -> None:
    """Add the Local Zones, of which moto has none."""
    from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend
    from moto.ec2.models.availability_zones_and_regions import Zone

    for name, (region, zone_id, _) in _LOCAL.items():
        zones = RegionsAndZonesBackend.zones[region]
        if all(zone.name != name for zone in zones):
            zones.append(Zone(name, region, zone_id, "local-zone"))


def _border_group(job: Job, zone: str) -> str:
    return _LOCAL[zone][2] if zone in _LOCAL else job.region


def describe(job: Job) -> bytes:
    root = job.moto()
    for item in root.iterfind("availabilityZoneInfo/item"):
        put(item, "networkBorderGroup", _border_group(job, item.findtext("zoneName") or ""))
    return inside(root)


def asked_group(job: Job) -> str:
    """Give the border group that an address is to be allocated in."""
    group = job.params.get("NetworkBorderGroup", job.region)
    if group not in {_border_group(job, zone.name) for zone in job.store.zones[job.region]}:
        raise invalid(f"There is no network border group {group}.")
    return group


def check_association(job: Job, address: Any, interface: Any) -> None:
    if address.network_border_group != _border_group(job, interface.subnet.availability_zone):
        message = "Cannot associate addresses across network border groups"
        raise Refusal("OperationNotPermitted", message)
