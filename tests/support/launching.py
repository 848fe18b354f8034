"""Launches in the prod account through the real loader, and reads back what EC2 then holds."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import PROD


def only_prod(fleet):
    """Drops the other accounts, each of which takes moto a moment to set up."""
    fleet.providers = {"prod": fleet.providers["prod"]}
    fleet.profiles = {"prod-web": fleet.profiles["prod-web"]}
    fleet.provider("prod", wait_for_ip_interval=0.01, wait_for_ip_timeout=20)
    fleet.profile("prod-web")
    return fleet.aws.client("ec2", PROD)


def launch(fleet, name="web1", **settings):
    """Creates a host from prod-web with these settings, and gives EC2's description of it."""
    fleet.profile("prod-web", **settings)
    made = fleet.client().profile("prod-web", [name], deploy=False)[name]
    assert "instanceId" in made, made
    assert {call.account for call in fleet.writes()} == {PROD}
    assert all(":assumed-role/salt/" in call.caller for call in fleet.writes())
    ec2 = fleet.aws.client("ec2", PROD, settings.get("location") or "us-east-1")
    (reservation,) = ec2.describe_instances(InstanceIds=[made["instanceId"]])["Reservations"]
    return reservation["Instances"][0]


def refusal(fleet, **settings):
    """The message for a profile that must be refused before anything is made."""
    fleet.profile("prod-web", **settings)
    with pytest.raises(SaltCloudSystemExit) as caught:
        fleet.client().profile("prod-web", ["web1"], deploy=False)
    assert fleet.writes() == []
    assert fleet.salt.accepted_keys() == []
    return str(caught.value)


def sent(fleet, action="RunInstances"):
    """The parameters of the last such call."""
    return fleet.aws.calls(action)[-1].params


def tags_of(resource):
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags") or resource.get("TagSet", ())}


def disks_of(ec2, instance):
    """Each device's volume, with its attachment's DeleteOnTermination."""
    return {
        mapping["DeviceName"]: mapping["Ebs"]
        | ec2.describe_volumes(VolumeIds=[mapping["Ebs"]["VolumeId"]])["Volumes"][0]
        for mapping in instance["BlockDeviceMappings"]
    }


def interfaces_of(ec2, instance):
    """In the order of their device indexes."""
    attached = sorted(instance["NetworkInterfaces"], key=lambda n: n["Attachment"]["DeviceIndex"])
    return [
        ec2.describe_network_interfaces(NetworkInterfaceIds=[one["NetworkInterfaceId"]])[
            "NetworkInterfaces"
        ][0]
        for one in attached
    ]


class Network:
    """A VPC with a subnet named ``subnet_name`` and a group named web."""

    def __init__(self, ec2, subnet_name="app", zone="a"):
        self.ec2 = ec2
        self.vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = ec2.create_subnet(
            VpcId=self.vpc, CidrBlock="10.0.1.0/24", AvailabilityZone=ec2.meta.region_name + zone
        )["Subnet"]["SubnetId"]
        ec2.create_tags(Resources=[self.subnet], Tags=[{"Key": "Name", "Value": subnet_name}])
        self.group = self.add_group("web")

    def add_group(self, name):
        made = self.ec2.create_security_group(GroupName=name, Description="-", VpcId=self.vpc)
        return made["GroupId"]
