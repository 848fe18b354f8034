"""Sends each EC2 call to its handler, after the rules that hold for them all."""

import re
from collections.abc import Callable

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import capacity
from saltext_ec2xacct.sandbox.ec2 import console
from saltext_ec2xacct.sandbox.ec2 import encryption
from saltext_ec2xacct.sandbox.ec2 import images
from saltext_ec2xacct.sandbox.ec2 import inventing
from saltext_ec2xacct.sandbox.ec2 import launch
from saltext_ec2xacct.sandbox.ec2 import life_cycle
from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import modifying
from saltext_ec2xacct.sandbox.ec2 import monitoring
from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2 import paging
from saltext_ec2xacct.sandbox.ec2 import replacing
from saltext_ec2xacct.sandbox.ec2 import spot_requests
from saltext_ec2xacct.sandbox.ec2 import tags
from saltext_ec2xacct.sandbox.ec2 import transitions
from saltext_ec2xacct.sandbox.ec2 import volumes
from saltext_ec2xacct.sandbox.ec2 import zones
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import not_found
from saltext_ec2xacct.sandbox.ec2.job import storable
from saltext_ec2xacct.sandbox.faults import Bucket
from saltext_ec2xacct.sandbox.wire import Params
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World

THROTTLED = Refusal("RequestLimitExceeded", "Request limit exceeded.", 503)

_HANDLERS: dict[str, Callable[[Job], bytes]] = {
    "AllocateAddress": network.allocate,
    "AssociateAddress": network.associate,
    "AssociateIamInstanceProfile": modifying.associate_profile,
    "AttachNetworkInterface": replacing.attach_interface,
    "AttachVolume": volumes.attach,
    "CancelSpotInstanceRequests": life_cycle.cancel_spot_requests,
    "CreateNetworkInterface": capacity.create_interface,
    "CreateTags": tags.create,
    "CreateVolume": volumes.create,
    "DeleteNetworkInterface": network.delete_interface,
    "DeleteTags": tags.delete,
    "DeleteVolume": volumes.delete,
    "DescribeAddresses": network.describe_addresses,
    "DescribeAvailabilityZones": zones.describe,
    "DescribeIamInstanceProfileAssociations": modifying.describe_profiles,
    "DescribeImages": paging.paged(images.describe, "ImageId"),
    "DescribeInstanceStatus": replacing.status,
    "DescribeInstanceTypes": paging.instance_types,
    "DescribeInstances": listing.describe,
    "DescribeSecurityGroups": paging.paged(Job.passed_on, "GroupId"),
    "DescribeSnapshots": paging.paged(Job.passed_on, "SnapshotId"),
    "DescribeSpotInstanceRequests": life_cycle.describe_spot_requests,
    "DescribeSubnets": paging.paged(Job.passed_on, "SubnetId"),
    "DescribeTags": paging.paged(Job.passed_on),
    "DescribeVolumes": paging.paged(volumes.describe, "VolumeId"),
    "DescribeVolumesModifications": volumes.describe_modifications,
    "DetachNetworkInterface": replacing.detach_interface,
    "DetachVolume": volumes.detach,
    "DisassociateIamInstanceProfile": modifying.disassociate_profile,
    "GetConsoleOutput": console.output,
    "GetPasswordData": console.password,
    "ModifyInstanceAttribute": modifying.attribute,
    "ModifyInstanceMetadataOptions": modifying.metadata_options,
    "ModifyNetworkInterfaceAttribute": network.modify_interface,
    "ModifyVolume": volumes.modify,
    "MonitorInstances": monitoring.switch,
    "RegisterImage": images.register,
    "ReleaseAddress": network.release,
    "ReplaceIamInstanceProfileAssociation": modifying.replace_profile,
    "RequestSpotInstances": spot_requests.request,
    "RunInstances": launch.run,
    "StartInstances": life_cycle.start_or_stop,
    "StopInstances": life_cycle.start_or_stop,
    "TerminateInstances": life_cycle.terminate,
    "UnmonitorInstances": monitoring.switch,
}
_UNNUMBERED_LIST = re.compile(r"Owner|ExecutableBy|RestorableBy|Filter\.\d+\.Value|.*GroupId")
_SIGNING = ("AWSAccessKeyId", "SecurityToken", "Signature", "Timestamp")


def answer(request: Request, world: World) -> Reply:
    params = _renumbered(storable(wire.without(request.params, *_SIGNING)), request.action)
    job = Job(world, request.account, request.region, request.action, params, request.caller.admin)
    reply = run(job)
    if job.action == "StartInstances":
        encryption.after_start(job, request.caller)
    return reply


def run(job: Job) -> Reply:
    """Answer a call. An administrator, such as a test that inspects, finds everything settled."""
    if job.admin:
        transitions.settle(job)
    try:
        reply = _carry_out(job)
    except Refusal:
        transitions.advance(job)
        raise
    if _is_read(job):
        transitions.advance(job)
    return reply


def _is_read(job: Job) -> bool:
    return job.action.startswith(("Describe", "Get"))


def _carry_out(job: Job) -> Reply:
    _limit_launches(job)
    if wire.is_true(job.params.get("DryRun")):
        # All that EC2 promises of a dry run is the permission check.
        raise Refusal("DryRunOperation", "Request would have succeeded.", 412)
    token = capacity.token_key(job)
    if token and (job.action, token) in job.place.tokens:
        return _replay(job, *job.place.tokens[job.action, token])
    for key, value in job.params.items():
        if not key.startswith(("Filter.", "Tag")) and not job.is_known(value):
            raise not_found(value)
    tags.check_specifications(job)
    if job.world.habits.invent_missing:
        inventing.supply(job)
    if not _is_read(job):
        job.place.rendered.clear()
    content = _HANDLERS.get(job.action, Job.passed_on)(job) or b"<return>true</return>"
    root, namespace = f"{job.action}Response", "http://ec2.amazonaws.com/doc/2016-11-15/"
    head = f'<{root} xmlns="{namespace}"><requestId>{wire.request_id()}</requestId>'
    reply = Reply(head.encode() + content + f"</{root}>".encode())
    if token:
        job.place.tokens[job.action, token] = job.params, reply
    return reply


def _limit_launches(job: Job) -> None:
    limit = job.world.habits.launch_limit
    if job.action == "RunInstances" and limit and not job.admin:
        job.place.launches = job.place.launches or Bucket(*limit)
        if not job.place.launches.take():
            raise THROTTLED


def _replay(job: Job, params: Params, reply: Reply) -> Reply:
    if params != job.params:
        message = "Arguments on this idempotent request are inconsistent with the previous request."
        raise Refusal("IdempotentParameterMismatch", message)
    if job.action == "RunInstances":
        launched = re.findall(r"<instanceId>([^<]+)", reply.body.decode())
        if all(job.instance(instance_id).state == "terminated" for instance_id in launched):
            raise Refusal("IdempotentInstanceTerminated", "The token's instance is terminated.")
    return reply


def _renumbered(params: Params, action: str) -> Params:
    """Number each list from 1, for moto. EC2 also takes a 0, gaps, or a value with no number."""
    if "SecurityGroup" not in action:
        params = {f"{k}.1" if _UNNUMBERED_LIST.fullmatch(k) else k: v for k, v in params.items()}
    numbers: dict[str, set[int]] = {}
    for key in params:
        for found in re.finditer(r"\.(\d+)(?=\.|$)", key):
            numbers.setdefault(key[: found.start()], set()).add(int(found[1]))
    ranks = {name: {n: i for i, n in enumerate(sorted(seen), 1)} for name, seen in numbers.items()}

    def rank(found: re.Match[str]) -> str:
        return f".{ranks[found.string[: found.start()]][int(found[1])]}"

    return {re.sub(r"\.(\d+)(?=\.|$)", rank, key): value for key, value in params.items()}
