"""Fails each AWS call of an apply that changes all that it can, in turn."""

import logging
import signal

import pytest

from tests.support.applying import add_instance_profiles
from tests.support.applying import apply
from tests.support.applying import described
from tests.support.applying import only
from tests.support.fleet import PROD
from tests.support.safety import kinds
from tests.support.safety import skip_pauses
from tests.support.sweep import HOWS
from tests.support.sweep import Sweep
from tests.support.sweep import cases
from tests.support.sweep import changes_and_some_reads

pytestmark = [pytest.mark.slow, pytest.mark.sampled]

WHOLE = ["eipalloc", "eni", "i", "vol", "vol", "vol", "vol"]


class ApplySweep(Sweep):
    """One host, which is put back to its first settings before each apply."""

    def __init__(self, fleet, caplog):
        super().__init__(fleet, caplog)
        self.ec2 = self.aws.client("ec2", PROD)
        self.ec2.create_security_group(GroupName="new", Description="-", VpcId=self.subnet["VpcId"])
        add_instance_profiles(self.aws, PROD, "first", "second")
        fleet.profile("prod-web", iam_profile="first", ssm_document=None)
        self.name = self.new_host()
        self.first = described(self.ec2, self.name)
        profile = fleet.profiles["prod-web"]
        fleet.profile(
            "prod-web",
            tag={"team": "shop"},
            iam_profile="second",
            termination_protection=True,
            launch_options={"MetadataOptions": {"HttpTokens": "required"}},
            network_interfaces=[profile["network_interfaces"][0] | {"securitygroupname": "new"}],
            volumes=[{"size": 2, "device": "/dev/sdf"}, {"size": 3, "device": "/dev/sdg"}],
            size="t3.large",
        )

    def apply(self, name):
        self.report = apply(self.fleet, None, names=name, allow_stop=True)
        return self.report

    def check_settled_by_another_apply(self):
        """Tell whether that had anything to change."""
        report = apply(self.fleet, names=self.name, allow_stop=True)
        assert only(report)["differences"] == []
        assert kinds(self.left(self.name)) == WHOLE
        return report["changes"]

    def put_back(self):
        ec2, own = self.ec2, {"InstanceId": self.first["InstanceId"]}
        store = self.aws._job(PROD, "us-east-1").store
        instance = store.get_instance(own["InstanceId"])
        instance.instance_type, instance.disable_api_termination = "t3.micro", False
        store.volumes[instance.block_device_mapping["/dev/sdf"].volume_id].size = 1
        ec2.detach_volume(VolumeId=(added := instance.block_device_mapping["/dev/sdg"].volume_id))
        ec2.delete_volume(VolumeId=added)
        ec2.delete_tags(Resources=[instance.id], Tags=[{"Key": "team"}])
        ec2.modify_instance_metadata_options(**own, HttpTokens="optional")
        groups = [group["GroupId"] for group in self.first["NetworkInterfaces"][0]["Groups"]]
        ec2.modify_network_interface_attribute(
            NetworkInterfaceId=instance.nics[0].id, Groups=groups
        )
        ec2.start_instances(InstanceIds=[instance.id])
        ec2.replace_iam_instance_profile_association(
            AssociationId=store.iam_instance_profile_associations[instance.id].association_id,
            IamInstanceProfile={"Name": "first"},
        )

    def state(self):
        return described(self.ec2, self.name)["State"]["Name"]


@pytest.fixture
def sweep(fleet, monkeypatch, caplog):
    skip_pauses(monkeypatch)
    caplog.set_level(logging.WARNING)
    return ApplySweep(fleet, caplog)


def dealt(calls):
    """Give each change and a few of the reads one kind of fault, or every call every kind."""
    calls = changes_and_some_reads(calls, "apply", reads=5)
    for how in HOWS:
        for call, length in cases(calls, how):
            yield call, how, length


def test_each_call_of_an_apply_fails_in_turn(sweep):
    calls = sweep.calls_of(sweep.apply, sweep.name)
    changes = {"ModifyVolume", "AttachVolume", "ReplaceIamInstanceProfileAssociation"}
    assert changes | {"AssumeRole", "StopInstances"} <= {call[0] for call in calls}

    for call, how, length in dealt(calls):
        sweep.put_back()

        _, said = sweep.under_fault(sweep.apply, sweep.name, call, how, length)

        others = {call.action for call in sweep.aws.calls()} - {"DeleteTags"}
        assert not [action for action in others if action.startswith(("Delete", "Terminate"))]
        if sweep.state() != "running":
            assert length == "outage" or (call[0], length) == ("StartInstances", "action"), said
            assert "MAY BE LEFT STOPPED" in said
        changes_made = sweep.check_settled_by_another_apply()
        assert sweep.report["retcode"] or not changes_made, said


def test_an_apply_that_is_killed_beside_a_new_volume_makes_no_second_one(sweep):
    sweep.signalled(sweep.apply, sweep.name, ("CreateVolume", PROD, 0), signal.SIGKILL)

    assert sweep.check_settled_by_another_apply()
    assert sweep.aws.calls("CreateVolume") == []
