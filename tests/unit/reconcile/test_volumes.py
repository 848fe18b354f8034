"""What plan and apply do to the volumes of a host that exists."""

import pytest

from tests.support.applying import apply
from tests.support.applying import described
from tests.support.applying import plan
from tests.support.applying import shown
from tests.support.launching import disks_of
from tests.support.launching import launch

SDF = {"device": "/dev/sdf", "size": 50}


def disk(ec2, device="/dev/sdf"):
    return disks_of(ec2, described(ec2))[device]


def left_unattached(fleet, ec2, volume):
    """The id of the volume that an apply made and could not attach."""
    launch(fleet, del_all_vols_on_destroy=True)
    fleet.profile("prod-web", volumes=[volume])
    fleet.aws.fail("AttachVolume", times=1)
    apply(fleet, 1)
    (made,) = ec2.describe_volumes(Filters=[{"Name": "status", "Values": ["available"]}])["Volumes"]
    return made["VolumeId"]


@pytest.mark.parametrize("device", ["/dev/sdh", "/dev/sdf"])
def test_a_volume_that_was_detached_for_its_data_is_not_taken_for_a_new_one(fleet, ec2, device):
    launch(fleet, volumes=[SDF], del_all_vols_on_destroy=True)
    kept = disk(ec2)["VolumeId"]
    ec2.detach_volume(VolumeId=kept)
    fleet.profile("prod-web", volumes=[SDF | {"device": device}])

    apply(fleet)

    assert disk(ec2, device)["VolumeId"] != kept
    fleet.client().destroy(["web1"])
    assert [volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]] == [kept]


def test_a_volume_that_was_never_attached_is_named_in_the_plan_and_taken_up_once(fleet, ec2):
    spare = left_unattached(fleet, ec2, SDF)

    assert spare in shown(plan(fleet))
    apply(fleet)
    assert disk(ec2)["VolumeId"] == spare

    ec2.detach_volume(VolumeId=spare)
    apply(fleet)
    assert disk(ec2)["VolumeId"] != spare


@pytest.mark.parametrize("other", [{"device": "/dev/sdh"}, {"size": 40}, {"encrypted": True}])
def test_a_volume_that_was_made_for_other_settings_is_not_taken_up(fleet, ec2, other):
    spare = left_unattached(fleet, ec2, SDF)
    fleet.profile("prod-web", volumes=[SDF | other])

    apply(fleet)

    assert disk(ec2, (SDF | other)["device"])["VolumeId"] != spare


@pytest.mark.parametrize(("how", "exits"), [("refuse", 0), ("500", 1)])
def test_a_volume_whose_tag_could_not_be_deleted_is_not_left_as_unused(fleet, ec2, how, exits):
    launch(fleet)
    fleet.profile("prod-web", volumes=[SDF])
    fleet.aws.fail("DeleteTags", how)
    apply(fleet, exits)
    used = disk(ec2)["VolumeId"]
    fleet.aws.clear_faults()

    assert apply(fleet)["changes"] is bool(exits)

    ec2.detach_volume(VolumeId=used)
    apply(fleet)
    assert disk(ec2)["VolumeId"] != used
