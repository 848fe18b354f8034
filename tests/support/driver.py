"""The driver's actions and functions by way of Salt's client, and what they are tried on."""

import functools

import salt.cloud

from tests.support.fleet import PROD

ZONE = "us-east-1a"


@functools.lru_cache(maxsize=1)
def _loaded(fleet, _configuration):
    """Loading the drivers takes ten times as long as a call."""
    return salt.cloud.Cloud(fleet.client().opts)


def cloud(fleet):
    """Salt's Cloud for the configuration as it now is."""
    written = sorted(path for path in fleet.salt.config_dir.rglob("*") if path.is_file())
    return _loaded(fleet, tuple(path.read_bytes() for path in written))


def function(fleet, fun, provider="prod", /, **kwargs):
    """As ``salt-cloud -f``."""
    return cloud(fleet).do_function(provider, fun, kwargs)[provider]["ec2"]


def action(fleet, fun, name="web1", /, **kwargs):
    """As ``salt-cloud -a``, on an instance of prod."""
    return fleet.client().action(fun, names=[name], kwargs=kwargs)["prod"]["ec2"][name]


def describe(fleet, instance_id, account=PROD, region="us-east-1"):
    ec2 = fleet.aws.client("ec2", account, region)
    return ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"][0]


def add_volume(fleet, name=None, *, on=None, device="/dev/sdf", zone=ZONE, account=PROD):
    """``on`` is the id of an instance to attach it to."""
    ec2 = fleet.aws.client("ec2", account, zone[:-1])
    volume_id = ec2.create_volume(AvailabilityZone=zone, Size=5)["VolumeId"]
    if name:
        ec2.create_tags(Resources=[volume_id], Tags=[{"Key": "Name", "Value": name}])
    if on:
        ec2.attach_volume(VolumeId=volume_id, InstanceId=on, Device=device)
    return volume_id


def volumes(fleet, account=PROD, region="us-east-1"):
    found = fleet.aws.client("ec2", account, region).describe_volumes()["Volumes"]
    return {volume["VolumeId"]: volume for volume in found}


def holders(fleet, volume_id):
    return [one["InstanceId"] for one in volumes(fleet)[volume_id].get("Attachments", ())]


def tags(resource):
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}


def callers(fleet):
    """Who made the calls to EC2 and SSM: an account and a role each."""
    calls = [call for call in fleet.aws.calls() if call.service != "sts"]
    return {(call.account, call.caller.split("/")[1]) for call in calls}
