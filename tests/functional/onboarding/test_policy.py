"""A role that has only the printed policy can do everything that its profiles lead to."""

import json

import pytest

from tests.support.fleet import DEV


@pytest.mark.slow
def test_every_call_of_a_life_cycle_and_of_an_undo_is_allowed(fleet):
    aws, ec2 = fleet.aws, fleet.aws.client("ec2", DEV)
    subnet = ec2.describe_subnets()["Subnets"][0]
    ec2.create_tags(Resources=[subnet["SubnetId"]], Tags=[{"Key": "Name", "Value": "app"}])
    ec2.create_security_group(GroupName="web", Description="web", VpcId=subnet["VpcId"])
    iam = aws.client("iam", DEV)
    iam.create_instance_profile(InstanceProfileName="web")
    iam.create_role(RoleName="web", AssumeRolePolicyDocument="{}")
    iam.add_role_to_instance_profile(InstanceProfileName="web", RoleName="web")
    fleet.profile(
        "dev-web",
        image="sandbox-*",
        subnetname="app",
        securitygroupname="web",
        availability_zone=subnet["AvailabilityZone"],
        iam_profile="web",
        spot_config={"spot_price": 1, "type": "persistent"},
        network_interfaces=[{"DeviceIndex": 0, "allocate_new_eip": True}],
        volumes=[{"device": "/dev/sdf", "size": 1}],
        del_all_vols_on_destroy=True,
        release_eips_on_destroy=True,
    )
    printed = fleet.salt.run("salt-run", "ec2xacct.policy", "document=role", "also=power")
    policy = {action for one in json.loads(printed.stdout)["Statement"] for action in one["Action"]}
    aws.add_role(DEV, allow=policy)

    fleet.cloud("-p", "dev-web", "web1")
    for action in (["stop"], ["start"], ["reboot"], ["set_tags", "a=b"], ["del_tags", "tags=a"]):
        fleet.cloud("-a", action[0], "web1", *action[1:])
    fleet.cloud("-d", "web1")
    aws.fail("AttachVolume", code="InvalidParameterValue")
    undone = fleet.cloud("-p", "dev-web", "web2", exits=1).output

    assert "Undone: sir-" in undone
    assert "NOT undone" not in undone
    assert (fleet.live(), ec2.describe_addresses()["Addresses"]) == ([], [])
    used = {action for call in aws.calls(account=DEV) for action in call.needs}
    assert used <= policy
    # The first is for an address that is slow to come free, and EC2 itself uses the second.
    assert policy - used <= {"ec2:DisassociateAddress", "iam:CreateServiceLinkedRole"}
