"""Changes to an instance that exists: its type, its metadata options and its instance profile."""

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import features
from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import transitions
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import inside
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.ec2.job import put
from saltext_ec2xacct.sandbox.wire import Refusal

#: A state that no reply shows: the type is changed, and StartInstances does not yet know.
NEW_TYPE = "new-type"
#: Each metadata option, and moto's attribute for it.
_METADATA = {
    "HttpTokens": "http_tokens",
    "HttpPutResponseHopLimit": "http_put_response_hop_limit",
    "HttpEndpoint": "http_endpoint",
    "HttpProtocolIpv6": "http_protocol_ipv6",
    "InstanceMetadataTags": "instance_metadata_tags",
}


def attribute(job: Job) -> bytes:
    """Change the type only of a stopped instance that is not a spot one, and to one that exists."""
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    if "EnaSupport.Value" in job.params:
        return features.set_ena(job)
    if size := job.params.get("InstanceType.Value"):
        instance = job.instance(job.params.get("InstanceId", ""))
        features.check_new_type(instance)
        if instance.lifecycle == "spot":
            raise Refusal("UnsupportedOperation", "A spot instance's type cannot be changed.")
        if instance.state != "stopped":
            message = f"The instance '{instance.id}' is not in the 'stopped' state."
            raise Refusal("IncorrectInstanceState", message)
        if size not in INSTANCE_TYPES and not job.world.habits.invent_missing:
            raise Refusal("InvalidInstanceAttributeValue", f"Invalid instance type '{size}'.")
        transitions.begin(job, instance.id, NEW_TYPE)
    for mapping in job.structures("BlockDeviceMapping"):
        device = mapping.get("DeviceName")
        disk = job.instance(job.params.get("InstanceId", "")).block_device_mapping.get(device)
        if disk and job.is_in(disk.volume_id, "attaching"):
            message = f"No device is currently mapped at {device}"
            raise Refusal("InvalidInstanceAttributeValue", message)
    return job.passed_on()


def metadata_options(job: Job) -> bytes:
    """Keep the options that the call leaves out, which moto would blank."""
    instance = job.instance(job.params.get("InstanceId", ""))
    listing.require_settled(job, instance)
    options = instance.metadata_options
    current = {name: wire.xml(getattr(options, own)) for name, own in _METADATA.items()}
    return inside(job.moto(current | job.params))


def associate_profile(job: Job) -> bytes:
    instance = job.instance(job.params.get("InstanceId", ""))
    listing.require_settled(job, instance)
    if job.is_in(instance.id, "disassociating"):
        message = f"There is an existing association for instance {instance.id}"
        raise Refusal("IncorrectState", message)
    return _give_profile(job)


def replace_profile(job: Job) -> bytes:
    """Replace only on a running instance, and show it there, which moto does not."""
    associations = job.store.iam_instance_profile_associations.values()
    wanted = job.params.get("AssociationId")
    association = next((found for found in associations if found.association_id == wanted), None)
    if association and (
        listing.state_of(job, association.instance) != "running"
        or job.is_in(association.instance.id, "associating")
    ):
        raise Refusal("IncorrectState", f"The association {wanted} is not the active association")
    content = _give_profile(job)
    if association:
        arn = association.iam_instance_profile.arn
        association.instance.iam_instance_profile = {"Arn": arn, "Id": wanted}
    return content


def _give_profile(job: Job) -> bytes:
    try:
        return _begin_association(job, "associating")
    except Refusal as refusal:
        if refusal.code == "NoSuchEntity":
            raise invalid("Invalid IAM Instance Profile name") from refusal
        raise


def disassociate_profile(job: Job) -> bytes:
    return _begin_association(job, "disassociating")


def _begin_association(job: Job, state: str) -> bytes:
    root = job.moto()
    for association in root.iterfind("iamInstanceProfileAssociation"):
        put(association, "state", state)
        transitions.begin(job, association.findtext("instanceId") or "", state)
    return inside(root)


def describe_profiles(job: Job) -> bytes:
    root = job.moto()
    for item in root.iterfind("iamInstanceProfileAssociationSet/item"):
        if job.is_in(item.findtext("instanceId") or "", "associating"):
            put(item, "state", "associating")
    return inside(root)
