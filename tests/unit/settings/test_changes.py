"""A plan finds the change that each setting declares, and so the manual's tables are true."""

import botocore.session
import pytest

from saltext_ec2xacct.settings import table
from tests.support import applying
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.launching import launch

LISTED = table.names(lambda setting: setting.listed_at)


def shape_at(path):
    """Follow a path of the reply's own names through botocore's model of an instance."""
    shape = botocore.session.get_session().get_service_model("ec2").shape_for("Instance")
    for step in path.split("/"):
        named = {one.serialization["name"]: one for one in shape.members.values()}
        assert step in named, f"An instance has no {path}. Here it has {sorted(named)}."
        shape = named[step]
    return shape


@pytest.mark.parametrize("name", LISTED)
def test_listed_at_is_a_value_that_ec2_lists(name):
    """With a wrong path every host would differ, and allow_replace would replace them all."""
    setting = table.SETTINGS[name]

    assert shape_at(setting.listed_at).type_name not in ("structure", "list")
    assert setting.parameter
    assert setting.on_change == "new_instance"


@pytest.mark.slow
def test_each_other_change_is_one_that_a_plan_finds(fleet, ec2):
    network = Network(ec2)
    other = Network(ec2, "other", "b")
    group = network.add_group("new")
    applying.add_instance_profiles(fleet.aws, PROD, "app")
    root = {
        "DeviceName": ec2.describe_images(ImageIds=[fleet.aws.image])["Images"][0]["RootDeviceName"]
    }
    before = {"subnetname": "app", "block_device_mappings": [root | {"Ebs.VolumeSize": 20}]}
    launch(fleet, **before)
    changes = {
        "location": "eu-west-1",
        "image": fleet.aws.add_image("other"),
        "size": "t3.large",
        "iam_profile": "app",
        "ebs_optimized": True,
        "termination_protection": True,
        "tag": {"team": "shop"},
        "default_tags": {"team": "shop"},
        "instance_id": fleet.aws.add_instance(PROD, "other"),
        "launch_options": {"MetadataOptions": {"HttpPutResponseHopLimit": 7}},
        "subnetid": other.subnet,
        "subnetname": "other",
        "securitygroupid": group,
        "securitygroupname": "new",
        "securitygroup": "new",
        "network_interfaces": [{"DeviceIndex": 0}, {"DeviceIndex": 1}],
        "block_device_mappings": [root | {"Ebs.VolumeSize": 40}],
        "volumes": [{"device": "/dev/sdf", "size": 5}],
        "spot_config": {"type": "one-time"},
    }
    found, profile = {}, dict(fleet.profiles["prod-web"])
    for name, value in changes.items():
        fleet.profiles["prod-web"] = dict(profile)
        fleet.profile("prod-web", **{name: value})
        found[name] = {how for *_, how in applying.differences(applying.plan(fleet)).values()}

    declared = {s.name: {s.on_change} for s in table.SETTINGS.values() if s.on_change}
    assert found == {name: how for name, how in declared.items() if name not in LISTED}, (
        "Without listed_at, a setting is compared in reconcile/comparison.py, and tried above."
    )
