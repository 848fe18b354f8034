"""Hosts in a subnet that has no IPv4, and in a Local Zone."""

import pytest

from saltext_ec2xacct.deploy import ssh
from tests.support import safety
from tests.support.deploying import FINGER
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.launching import launch
from tests.support.targeting import roster


@pytest.fixture
def ipv6_only(ec2):
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16", AmazonProvidedIpv6CidrBlock=True)["Vpc"]
    block = vpc["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"].replace("/56", "/64")
    made = ec2.create_subnet(VpcId=vpc["VpcId"], Ipv6CidrBlock=block, Ipv6Native=True)
    return made["Subnet"]["SubnetId"]


def test_a_host_with_only_ipv6_is_deployed_listed_and_reached_there(fleet, ipv6_only, clock):
    fleet.profile("prod-web", subnetid=ipv6_only)
    fleet.profile("prod-web", deploy=True, deploy_method="userdata", master_finger=FINGER)

    node = fleet.client().profile("prod-web", ["web1"])["web1"]

    assert (node["deployed"], [*safety.keys(fleet)]) == (True, ["web1"])
    assert "privateIpAddress" not in node
    assert fleet.client().query()["prod"]["ec2"]["web1"]["private_ips"] == "::1"
    assert roster(fleet, "web1")["web1"]["host"] == "::1"


def test_an_ssh_deploy_logs_in_at_the_ipv6_address(fleet, ipv6_only, clock, monkeypatch):
    addresses = []
    fleet.profile("prod-web", subnetid=ipv6_only)

    with safety.deploying_nowhere(fleet):
        monkeypatch.setattr(ssh, "await_login", lambda *args: addresses.append(args[3]) or {})
        monkeypatch.setattr(ssh, "bootstrap", lambda *_, **__: {})
        fleet.client().profile("prod-web", ["web1"])

    assert addresses == ["::1"]


@pytest.mark.parametrize("key", ["allocate_new_eip", "allocate_new_eips"])
@pytest.mark.parametrize(("zone", "group"), [("-lax-1a", "us-west-2-lax-1"), ("a", None)])
def test_a_new_elastic_ip_is_in_its_zones_border_group(fleet, ec2, key, zone, group):
    west = fleet.aws.client("ec2", PROD, "us-west-2")
    entry = {"DeviceIndex": 0, "SubnetId": Network(west, zone=zone).subnet, key: True}

    instance = launch(fleet, location="us-west-2", network_interfaces=[entry])

    assert west.describe_addresses()["Addresses"][0]["InstanceId"] == instance["InstanceId"]
    assert fleet.aws.calls("AllocateAddress")[0].params.get("NetworkBorderGroup") == group
    assert bool(fleet.aws.calls("DescribeAvailabilityZones")) == bool(group)
