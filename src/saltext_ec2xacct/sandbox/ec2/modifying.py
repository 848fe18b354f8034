"""Changes to an instance that exists: its type, its metadata options and its instance profile."""

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import features
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import inside
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.wire import Refusal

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
    return job.passed_on()


def metadata_options(job: Job) -> bytes:
    """Keep the options that the call leaves out, which moto would blank."""
    options = job.instance(job.params.get("InstanceId", "")).metadata_options
    current = {name: wire.xml(getattr(options, own)) for name, own in _METADATA.items()}
    return inside(job.moto(current | job.params))


def associate_profile(job: Job) -> bytes:
    try:
        return job.passed_on()
    except Refusal as refusal:
        if refusal.code == "NoSuchEntity":
            raise invalid("Invalid IAM Instance Profile name") from refusal
        raise


def replace_profile(job: Job) -> bytes:
    """Replace only on a running instance, and show it there, which moto does not."""
    associations = job.store.iam_instance_profile_associations.values()
    wanted = job.params.get("AssociationId")
    association = next((found for found in associations if found.association_id == wanted), None)
    if association and association.instance.state != "running":
        raise Refusal("IncorrectState", f"The instance '{association.instance.id}' is not running.")
    content = associate_profile(job)
    if association:
        arn = association.iam_instance_profile.arn
        association.instance.iam_instance_profile = {"Arn": arn, "Id": wanted}
    return content
