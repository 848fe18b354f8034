"""Starting, stopping and ending instances, and their spot requests."""

import dataclasses
import datetime

from saltext_ec2xacct.sandbox.ec2 import features
from saltext_ec2xacct.sandbox.ec2 import launch
from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import clash
from saltext_ec2xacct.sandbox.ec2.job import document
from saltext_ec2xacct.sandbox.wire import Refusal


def start_or_stop(job: Job) -> bytes:
    for instance_id in job.members("InstanceId"):
        if job.instance(instance_id).state in ("shutting-down", "terminated"):
            raise Refusal("IncorrectInstanceState", f"The instance '{instance_id}' has ended.")
    for instance in map(job.instance, job.members("InstanceId")):
        if job.action == "StartInstances" and instance.state == "stopped":
            features.check_start(instance)
            instance.launch_time = datetime.datetime.now(datetime.timezone.utc)
    return job.passed_on()


def terminate(job: Job) -> bytes:
    instances = [job.instance(instance_id) for instance_id in job.members("InstanceId")]
    if not instances:
        raise clash("No instances specified")
    for instance in instances:
        if True in (instance.disable_api_termination, instance.disable_api_stop):
            attribute = "disableApiStop" if instance.disable_api_stop else "disableApiTermination"
            raise Refusal(
                "OperationNotPermitted",
                f"The instance '{instance.id}' may not be terminated. Modify its "
                f"'{attribute}' instance attribute and try again.",
            )
    changes = []
    for instance in instances:
        before = listing.state_of(job, instance)
        if before != "terminated":
            network.end_with_interfaces(job, instance)
            _reopen_spot_request(job, instance.id, instance.image_id)
        now = "terminated" if before == "terminated" else "shutting-down"
        changes.append(
            {
                "instanceId": instance.id,
                "currentState": listing.state_document(now),
                "previousState": listing.state_document(before),
            }
        )
    return document({"instancesSet": changes})


def _reopen_spot_request(job: Job, instance_id: str, image_id: str) -> None:
    """Close an ended instance's spot request, or launch again if it is persistent."""
    for request_id, request in job.place.spot_requests.items():
        if request["instanceId"] == instance_id and request["state"] == "active":
            if request["type"] == "persistent":
                again = dataclasses.replace(
                    job, action="RunInstances", params={"ImageId": image_id}
                )
                job.place.replaced_spots[instance_id] = request_id
                request["instanceId"] = launch.launch(again).instances[0].id
            else:
                request["state"] = "closed"


def cancel_spot_requests(job: Job) -> bytes:
    ids, requests = job.members("SpotInstanceRequestId"), job.place.spot_requests
    if not requests.keys() >= set(ids):
        return job.passed_on()
    for request_id in ids:
        requests[request_id]["state"] = "cancelled"
    items = [{"spotInstanceRequestId": request_id, "state": "cancelled"} for request_id in ids]
    return document({"spotInstanceRequestSet": items})


def describe_spot_requests(job: Job) -> bytes:
    requests = job.place.spot_requests
    ids = job.members("SpotInstanceRequestId") or list(requests)
    if not ids or not requests.keys() >= set(ids):
        return job.passed_on()
    items = [{"spotInstanceRequestId": request_id, **requests[request_id]} for request_id in ids]
    return document({"spotInstanceRequestSet": items})
