"""The rules that a replacement meets: moving interfaces, stopping, and status checks."""

from typing import Any

from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import document
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.wire import Refusal


def attach_interface(job: Job) -> bytes:
    found = network.interface(job, job.params.get("NetworkInterfaceId", ""))
    instance = job.instance(job.params.get("InstanceId", ""))
    if found.instance:
        raise Refusal("InvalidNetworkInterface.InUse", f"Interface {found.id} is in use.")
    if not job.admin and listing.state_of(job, instance) not in ("running", "stopped"):
        raise Refusal("IncorrectInstanceState", f"{instance.id} is not running or stopped.")
    if not job.admin and found.subnet.availability_zone != instance.availability_zone:
        raise Refusal("InvalidParameterCombination", f"{found.id} is in another zone.")
    if int(job.params.get("DeviceIndex", 0)) in instance.nics:
        raise invalid(f"{instance.id} already has an interface at that device index.")
    found.delete_on_termination = False
    return job.passed_on()


def detach_interface(job: Job) -> bytes:
    for found in job.store.enis.values():
        if found.attachment_id == job.params.get("AttachmentId") and found.device_index == 0:
            raise Refusal("OperationNotPermitted", "The interface at index 0 cannot be detached.")
    return job.passed_on()


def check_stop(job: Job, instance: Any) -> None:
    if instance.disable_api_stop is True:
        message = f"The instance '{instance.id}' may not be stopped. Modify its 'disableApiStop'."
        raise Refusal("OperationNotPermitted", message)
    for request in job.place.spot_requests.values():
        if request["instanceId"] == instance.id and request["type"] != "persistent":
            message = f"The Spot Instance '{instance.id}' has a one-time request, and cannot stop."
            raise Refusal("UnsupportedOperation", message)


def status(job: Job) -> bytes:
    """Give the status checks of running instances, which moto would always pass."""
    if not (ids := job.members("InstanceId")):
        return job.passed_on()
    items = []
    for instance in map(job.instance, ids):
        if listing.state_of(job, instance) == "running":
            broken = instance.image_id in job.world.habits.impaired_images
            items.append(
                {
                    "instanceId": instance.id,
                    "instanceState": listing.state_document("running"),
                    "instanceStatus": {"status": "impaired" if broken else "ok"},
                    "systemStatus": {"status": "ok"},
                }
            )
    return document({"instanceStatusSet": items})
