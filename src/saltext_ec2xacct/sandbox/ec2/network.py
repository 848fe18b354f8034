"""Network interfaces and elastic IPs."""

import ipaddress
from typing import Any

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import inside
from saltext_ec2xacct.sandbox.ec2.job import not_found
from saltext_ec2xacct.sandbox.wire import Refusal

_FIRST_ELASTIC = ipaddress.ip_address("127.200.0.0")


def interface(job: Job, interface_id: str) -> Any:
    if interface_id not in job.store.enis:
        raise not_found(interface_id)
    return job.store.enis[interface_id]


def subnet(job: Job, subnet_id: str) -> Any:
    return next((zone[subnet_id] for zone in job.store.subnets.values() if subnet_id in zone), None)


def check_groups(job: Job, subnet_id: str | None, group_ids: list[str]) -> None:
    if subnet_id and subnet(job, subnet_id) is None:
        raise not_found(subnet_id)
    for group_id in group_ids:
        group = job.store.get_security_group_from_id(group_id)
        if group is None:
            raise not_found(group_id)
        if subnet_id and group.vpc_id != subnet(job, subnet_id).vpc_id:
            said = f"Security group {group_id} and subnet {subnet_id} belong to different networks."
            raise Refusal("InvalidParameter", said)


def create_interface(job: Job) -> bytes:
    check_groups(job, job.params.get("SubnetId"), job.members("SecurityGroupId"))
    params = dict(job.params)
    listed = job.structures("PrivateIpAddresses")
    if listed and not any("PrivateIpAddress" in entry for entry in listed):
        params = wire.without(params, "PrivateIpAddresses")  # EC2 picks the addresses.
        params.setdefault("SecondaryPrivateIpAddressCount", str(len(listed) - 1))
    root = job.moto(params)
    job.note_birth(root.findtext("networkInterface/networkInterfaceId") or "")
    return inside(root)


def modify_interface(job: Job) -> bytes:
    found = interface(job, job.params.get("NetworkInterfaceId", ""))
    if "Attachment.AttachmentId" not in job.params:
        return job.passed_on()
    if job.params["Attachment.AttachmentId"] != found.attachment_id:
        raise Refusal("InvalidAttachmentID.NotFound", "The attachment does not exist.")
    found.delete_on_termination = wire.is_true(job.params.get("Attachment.DeleteOnTermination"))
    return b""


def delete_interface(job: Job) -> bytes:
    found = interface(job, job.params.get("NetworkInterfaceId", ""))
    if found.instance:
        raise Refusal("InvalidNetworkInterface.InUse", f"Interface {found.id} is in use.")
    _disassociate_all(job, found)
    return job.passed_on()


def end_with_interfaces(job: Job, instance: Any) -> None:
    """Terminates. moto alone would leave interfaces attached and addresses associated."""
    instance.terminate()
    for index, attached in list(instance.nics.items()):
        if attached.delete_on_termination:
            _disassociate_all(job, attached)
        instance.detach_eni(attached)
        instance.nics[index] = attached  # moto cannot describe an instance that has none.


def _disassociate_all(job: Job, attached: Any) -> None:
    for address in job.store.addresses:
        if address.eni is attached:
            job.store.disassociate_address(address=address.public_ip)


def allocate(job: Job) -> bytes:
    job.world.addresses_given += 1
    address = str(_FIRST_ELASTIC + job.world.addresses_given)
    root = job.moto({"Domain": "vpc", **job.params, "Address": address})
    job.note_birth(root.findtext("allocationId") or "")
    return inside(root)


def associate(job: Job) -> bytes:
    if "NetworkInterfaceId" not in job.params:
        return job.passed_on()
    target = interface(job, job.params["NetworkInterfaceId"])
    private, before = job.params.get("PrivateIpAddress"), target.public_ip
    content = job.passed_on()
    if private and private != target.private_ip_address:
        target.public_ip = before  # moto would move the primary address's.
    return content


def release(job: Job) -> bytes:
    for address in job.store.addresses:
        if address.allocation_id == job.params.get("AllocationId") and address.association_id:
            raise Refusal("InvalidIPAddress.InUse", f"Address {address.public_ip} is in use.")
    return job.passed_on()
