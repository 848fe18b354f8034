"""What moto does not show of an instance, and the changes of type that this rules out."""

import xml.etree.ElementTree as ET
from typing import Any

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import clash
from saltext_ec2xacct.sandbox.ec2.job import put
from saltext_ec2xacct.sandbox.wire import Refusal


def _has_ena(instance: Any) -> bool:
    return bool(getattr(instance, "ena_support", True))


def _hibernates(instance: Any) -> bool:
    return wire.is_true(str((instance.hibernation_options or {}).get("Configured")).lower())


def show(instance: Any, item: ET.Element) -> None:
    put(item, "enaSupport", wire.xml(_has_ena(instance)))
    for shown in item.findall("hibernationOptions"):
        item.remove(shown)
    put(ET.SubElement(item, "hibernationOptions"), "configured", wire.xml(_hibernates(instance)))
    if ":" in item.findtext("privateIpAddress", ""):
        _show_ipv6_only(item)


def _show_ipv6_only(item: ET.Element) -> None:
    """Take away the IPv4 addresses, where moto puts the IPv6 one, and keep that on loopback."""
    put(item, "ipv6Address", "::1")
    for parent in (item, *item.iterfind("networkInterfaceSet/item")):
        for name in ("privateIpAddress", "privateIpAddressesSet", "ipAddress", "association"):
            for child in parent.findall(name):
                parent.remove(child)


def set_ena(job: Job) -> bytes:
    instance = job.instance(job.params.get("InstanceId", ""))
    instance.ena_support = wire.is_true(job.params["EnaSupport.Value"])
    return b""


def check_new_type(instance: Any) -> None:
    if _hibernates(instance):
        message = "The type of an instance that is enabled for hibernation cannot be changed."
        raise Refusal("UnsupportedOperation", message)


def check_start(instance: Any) -> None:
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    network = INSTANCE_TYPES.get(instance.instance_type, {}).get("NetworkInfo", {})
    if network.get("EnaSupport") == "required" and not _has_ena(instance):
        raise clash(f"The Elastic Network Adapter is required for {instance.instance_type}.")
