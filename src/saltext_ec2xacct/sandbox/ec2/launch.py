"""RunInstances."""

import base64
import dataclasses
from typing import Any

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import capacity
from saltext_ec2xacct.sandbox.ec2 import images
from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2 import tags
from saltext_ec2xacct.sandbox.ec2 import transitions
from saltext_ec2xacct.sandbox.ec2 import volumes
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import clash
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.ec2.job import new_id
from saltext_ec2xacct.sandbox.wire import Params
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.world import Image

_MARKET = "InstanceMarketOptions"


def run(job: Job) -> bytes:
    late_refusal = capacity.check(job)
    reservation = launch(job)
    shown = listing.render(job, reservation.instances, launching=True)
    if reason := not job.admin and (late_refusal or job.world.habits.dies_with):
        from moto.ec2.models.instances import StateReason

        for instance in reservation.instances:
            network.end_with_interfaces(job, instance)
            instance.state_reason = StateReason(reason, reason.partition(":")[0])
    return listing.reservation(job, reservation.id, list(shown.values()))


def launch(job: Job) -> Any:
    job = _with_template_interfaces(job)
    image = images.for_launch(job)
    _check(job)
    _check_network(job)
    disks = volumes.disks_of_launch(job, image)
    try:
        root = job.moto(_for_moto(job, image))
    except Refusal as refusal:
        if refusal.code == "NoSuchEntity":
            raise invalid("Invalid IAM Instance Profile name") from None
        raise
    reservation = job.store.reservations[root.findtext("reservationId")]
    for instance in reservation.instances:
        _finish(job, instance, image, disks)
    return reservation


def _with_template_interfaces(job: Job) -> Job:
    """Add a launch template's interfaces, which moto ignores, unless the request has its own."""
    entries = job.template().get("NetworkInterfaces")
    if not entries or job.structures("NetworkInterface"):
        return job
    params = dict(job.params)
    for number, entry in enumerate(entries, 1):
        flat = wire.numbered("SecurityGroupId", entry.get("Groups", []))
        flat |= {
            key: wire.xml(value) for key, value in entry.items() if not isinstance(value, list)
        }
        params |= {f"NetworkInterface.{number}.{key}": value for key, value in flat.items()}
    return dataclasses.replace(job, params=params)


def _check(job: Job) -> None:
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    params = job.params
    if len(params.get("ClientToken", "")) > 64:
        raise invalid("The client token is over 64 characters.")
    size = params.get("InstanceType")
    if size and size not in INSTANCE_TYPES and not job.world.habits.invent_missing:
        raise invalid(f"Invalid value '{size}' for InstanceType.")
    if "KeyName" in params and params["KeyName"] not in job.store.key_pairs:
        message = f"The key pair '{params['KeyName']}' does not exist"
        raise Refusal("InvalidKeyPair.NotFound", message)
    if len(base64.b64decode(params.get("UserData", ""))) > 16384:
        raise invalid("User data is limited to 16384 bytes")
    if f"{_MARKET}.MarketType" in params:
        behaviour = params.get(f"{_MARKET}.SpotOptions.InstanceInterruptionBehavior", "terminate")
        if _is_persistent(params) == (behaviour == "terminate"):
            raise clash(f"This spot request type does not go with the behaviour '{behaviour}'.")
        if wire.is_true(params.get("DisableApiTermination")):
            raise clash("A spot instance cannot have termination protection.")
        if wire.is_true(params.get("HibernationOptions.Configured")) and behaviour != "hibernate":
            raise clash(f"Hibernation does not go with the behaviour '{behaviour}'.")
        if params.get("Placement.Tenancy") == "host":
            raise clash("A spot instance cannot run on a dedicated host.")
    elif tags.specified(job, "spot-instances-request"):
        raise invalid("'spot-instances-request' cannot be tagged without spot options.")


def _check_network(job: Job) -> None:
    entries = job.structures("NetworkInterface")
    names, ids = job.members("SecurityGroup"), job.members("SecurityGroupId")
    if entries and (names or ids or "SubnetId" in job.params):
        raise clash("Network interfaces cannot go with an instance-level subnet or groups.")
    if names and "SubnetId" in job.params:
        raise clash("The parameter groupName cannot be used with the parameter subnet")
    for name in names:
        if not job.store.get_security_group_from_name(name):
            raise Refusal("InvalidGroup.NotFound", f"The security group '{name}' does not exist")
    network.check_groups(job, job.params.get("SubnetId"), ids)
    network.check_address_is_free(job, job.params)
    for entry in entries:
        network.check_address_is_free(job, entry)
        supplied = entry.get("NetworkInterfaceId")
        if "AssociatePublicIpAddress" in entry and (supplied or len(entries) > 1):
            raise clash("associatePublicIpAddress needs a single, new network interface.")
        if supplied and wire.is_true(entry.get("DeleteOnTermination")):
            raise clash("An existing network interface cannot be launched to be deleted.")
        if supplied and network.interface(job, supplied).instance:
            raise Refusal("InvalidNetworkInterface.InUse", f"Interface {supplied} is in use.")
        network.check_groups(job, entry.get("SubnetId"), wire.members(entry, "SecurityGroupId"))
    all_supplied = entries and all("NetworkInterfaceId" in entry for entry in entries)
    if all_supplied and tags.specified(job, "network-interface"):
        raise invalid("Network interfaces cannot be tagged when the request makes none.")


def _for_moto(job: Job, image: Image | None) -> Params:
    params = wire.without(job.params, "BlockDeviceMapping", "TagSpecification")
    params["MinCount"] = params.get("MaxCount", "1")
    params.setdefault("ClientToken", "")
    if image:
        params["ImageId"] = image.id
    return params


def _finish(job: Job, instance: Any, image: Image | None, disks: list[Params]) -> None:
    """Do what moto leaves out."""
    job.note_birth(instance.id)
    transitions.begin(job, instance.id, "pending")
    instance.client_token = job.params.get("ClientToken", "")
    instance.disable_api_termination = wire.is_true(job.params.get("DisableApiTermination"))
    instance.add_tags(tags.specified(job, "instance"))
    if image:
        instance.root_device_name = image.root_device
        instance.platform = "windows" if image.windows else None
    entries = {int(entry["DeviceIndex"]): entry for entry in job.structures("NetworkInterface")}
    for index, interface in instance.nics.items():
        entry = entries.get(index, {})
        if "NetworkInterfaceId" not in entry:
            interface.delete_on_termination = wire.is_true(entry.get("DeleteOnTermination", "true"))
            interface.add_tags(tags.specified(job, "network-interface"))
    instance.placement.zone = instance.nics[min(instance.nics)].subnet.availability_zone
    instance.placement.tenancy = job.params.get("Placement.Tenancy", "default")
    instance.placement.group_name = job.params.get("Placement.GroupName", "")
    volumes.give_disks(job, instance, disks)
    if f"{_MARKET}.MarketType" in job.params:
        request_id = new_id("sir")
        job.store.tags[request_id].update(tags.specified(job, "spot-instances-request"))
        job.place.spot_requests[request_id] = {
            "instanceId": instance.id,
            "state": "active",
            "type": "persistent" if _is_persistent(job.params) else "one-time",
            "spotPrice": job.params.get(f"{_MARKET}.SpotOptions.MaxPrice"),
        }


def _is_persistent(params: Params) -> bool:
    return params.get(f"{_MARKET}.SpotOptions.SpotInstanceType") == "persistent"
