"""Makes whatever a call refers to, so that a configuration written for real accounts runs."""

import re

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox.ec2 import images
from saltext_ec2xacct.sandbox.ec2 import network
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import matcher
from saltext_ec2xacct.sandbox.ec2.job import new_id
from saltext_ec2xacct.sandbox.world import Image


def supply(job: Job) -> None:
    for key, value in list(job.params.items()):
        if re.fullmatch(r"(ami|subnet|sg)-[0-9a-f]+", value):
            _by_id(job, value)
        elif re.fullmatch(r"SecurityGroup\.\d+", key):
            _group(job, value)
    for name, values in job.filters():
        for value in values:
            plain = re.sub(r"\\(.)|[*?]", lambda found: found[1] or "x", value)
            if (job.action, name) == ("DescribeImages", "name"):
                _image_named(job, value, plain)
            elif (job.action, name) == ("DescribeSubnets", "tag:Name"):
                _subnet_named(job, plain)
            elif (job.action, name) == ("DescribeSecurityGroups", "group-name"):
                _group(job, plain)
    if job.action == "RunInstances":
        _for_launch(job)


def _for_launch(job: Job) -> None:
    params = job.params
    if "KeyName" in params and params["KeyName"] not in job.store.key_pairs:
        job.store.create_key_pair(params["KeyName"], "ed25519", {})
    if params.get("ImageId", "").startswith("resolve:ssm:"):
        params["ImageId"] = next(iter(images.visible(job)))
    profile = params.pop("IamInstanceProfile.Arn", None) or params.get("IamInstanceProfile.Name")
    if profile:
        name = params["IamInstanceProfile.Name"] = profile.rpartition("/")[2]
        iam = backend.store("iam", job.account, job.store.partition)
        if name not in iam.instance_profiles:
            iam.create_instance_profile(name, "/", [])


def _by_id(job: Job, resource_id: str) -> None:
    store = job.store
    if resource_id.startswith("ami-"):
        job.world.images.setdefault(resource_id, Image(resource_id, resource_id, "amazon", True))
    elif resource_id.startswith("subnet-") and not network.subnet(job, resource_id):
        made = _subnet(job)
        zone = store.subnets[network.subnet(job, made).availability_zone]
        zone[resource_id] = zone.pop(made)
        zone[resource_id].id = resource_id
    elif resource_id.startswith("sg-") and not store.get_security_group_from_id(resource_id):
        _group(job, f"group {resource_id}")
        group = store.get_security_group_from_name(f"group {resource_id}")
        store.groups[group.vpc_id][resource_id] = store.groups[group.vpc_id].pop(group.id)
        group.id = resource_id


def _image_named(job: Job, pattern: str, name: str) -> None:
    owners = job.members("Owner")
    if owners and not any(matcher([pattern])(one.name) for one in images.visible(job).values()):
        image = Image(new_id("ami"), name, "amazon" if "self" in owners else owners[0], True)
        job.world.images[image.id] = image


def _subnet(job: Job) -> str:
    count = sum(map(len, job.store.subnets.values()))
    made = job.store.create_subnet(
        job.store.default_vpc.id, f"172.31.{255 - count}.0/24", availability_zone=f"{job.region}a"
    )
    made.map_public_ip_on_launch = True
    return str(made.id)


def _subnet_named(job: Job, name: str) -> None:
    held = job.store.tags
    if not any(one.startswith("subnet-") and held[one].get("Name") == name for one in held):
        held[_subnet(job)]["Name"] = name


def _group(job: Job, name: str) -> None:
    if not job.store.get_security_group_from_name(name):
        job.store.create_security_group(name, "Invented", vpc_id=job.store.default_vpc.id)
