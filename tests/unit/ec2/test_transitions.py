"""The driver among states that pass, such as stopping and attaching, which here last a while."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import modify
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.resize import Disrupted
from saltext_ec2xacct.ec2.resize import Resize
from saltext_ec2xacct.errors import Failure
from tests.support import driver
from tests.support.applying import add_instance_profiles
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.launching import launch

PACE = waiting.Pace(600)
#: More calls than the driver makes in a wait of two minutes.
MINUTES = 50
#: The state before, the call that leaves it, and the state in the end.
PASSAGES = {
    "pending": ("stopped", "StartInstances", "running"),
    "stopping": ("running", "StopInstances", "stopped"),
}


@pytest.fixture(autouse=True)
def _slow_aws(fleet, clock):
    fleet.aws.habits.transition_calls = 12


def outcomes(fleet, action):
    return [call.outcome for call in fleet.aws.calls(action) if "DryRun" not in call.params]


def host(fleet, account, state, profile=None):
    """An instance in this state, as the driver sees it."""
    before, operation, _ = PASSAGES.get(state, (state, None, state))
    instance_id = fleet.aws.add_instance(PROD, "web1", state=before)
    if profile:
        fleet.aws.client("ec2", PROD).associate_iam_instance_profile(
            InstanceId=instance_id, IamInstanceProfile={"Name": profile}
        )
    if operation:
        instances.change_state(account, operation, instance_id)
    instance = instances.get(account, instance_id)
    assert instance.state == state
    return instance


def test_by_default_each_state_shows_once_and_costs_no_pause(fleet, account, clock):
    fleet.aws.habits.transition_calls = type(fleet.aws.habits).transition_calls
    instance = host(fleet, account, "running")
    shown = []

    for operation in ("StopInstances", "StartInstances", "TerminateInstances"):
        instances.change_state(account, operation, instance.id)
        shown += [instances.get(account, instance.id).state for _ in range(2)]
    fleet.provider("prod", wait_for_ip_interval=None)
    made = launch(fleet, volumes=[{"device": "/dev/sdf", "size": 1}], del_all_vols_on_destroy=True)
    resize(account, instances.get(account, made["InstanceId"]))

    assert shown == ["stopping", "stopped", "pending", "running", "shutting-down", "terminated"]
    assert "InvalidInstanceAttributeValue" in outcomes(fleet, "ModifyInstanceAttribute")
    assert clock.monotonic() == 0


def resize(account, instance):
    Resize(account, instance, "t3.large", PACE, lambda _: None, lambda _: None).run()


def size_and_state(fleet, instance):
    found = driver.describe(fleet, instance.id)
    return found["InstanceType"], found["State"]["Name"]


class TestResize:
    def test_a_start_that_does_not_yet_know_the_new_type_is_repeated(self, fleet, account):
        resize(account, instance := host(fleet, account, "running"))

        assert size_and_state(fleet, instance) == ("t3.large", "running")
        assert outcomes(fleet, "StartInstances")[0] == "InvalidParameterValue"

    def test_so_is_the_operators_own_start(self, fleet, account):
        resize(account, instance := host(fleet, account, "stopped"))

        driver.action(fleet, "start")

        assert size_and_state(fleet, instance) == ("t3.large", "running")

    @pytest.mark.parametrize("state", PASSAGES)
    def test_a_host_on_its_way_ends_where_it_was_going(self, fleet, account, state):
        resize(account, instance := host(fleet, account, state))

        assert size_and_state(fleet, instance) == ("t3.large", PASSAGES[state][2])

    def test_a_start_that_is_denied_for_a_moment_leaves_it_running(self, fleet, account):
        instance = host(fleet, account, "running")
        fleet.aws.fail("StartInstances", skip=1, times=3)  # The first is a dry run.

        with pytest.raises(Disrupted, match="is running again"):
            resize(account, instance)
        assert size_and_state(fleet, instance) == ("t3.micro", "running")

    def test_a_slow_stop_whose_reply_is_lost_leaves_it_running(self, fleet, account):
        instance = host(fleet, account, "running")
        fleet.aws.habits.transition_calls = MINUTES + 15
        fleet.aws.fail("StopInstances", "drop")

        with pytest.raises(Disrupted, match="is running again"):
            resize(account, instance)
        assert size_and_state(fleet, instance) == ("t3.micro", "running")


class TestInstanceProfile:
    @pytest.fixture(autouse=True)
    def _profiles(self, fleet):
        add_instance_profiles(fleet.aws, PROD, "old", "new")

    def profile(self, fleet, instance):
        arn = driver.describe(fleet, instance.id).get("IamInstanceProfile", {}).get("Arn", "")
        return arn.rpartition("/")[2]

    @pytest.mark.parametrize("old", ["old", None])
    @pytest.mark.parametrize("state", PASSAGES)
    def test_it_waits_for_the_host_to_settle(self, fleet, account, state, old):
        fleet.aws.habits.transition_calls = 25
        instance = host(fleet, account, state, old)
        fleet.aws.habits.transition_calls = 3

        modify.instance_profile(account, instance, {"Name": "new"})

        assert self.profile(fleet, instance) == "new"
        removed = bool(fleet.aws.calls("DisassociateIamInstanceProfile"))
        assert removed == (state == "stopping" and bool(old))

    def test_a_host_that_does_not_settle_keeps_its_profile(self, fleet, account):
        fleet.aws.habits.transition_calls = 1000
        instance = host(fleet, account, "stopping", "old")

        with pytest.raises(Failure, match="to be running or stopped"):
            modify.instance_profile(account, instance, {"Name": "new"})
        assert self.profile(fleet, instance) == "old"

    @pytest.mark.parametrize(
        ("state", "old", "action"),
        [
            ("running", None, "AssociateIamInstanceProfile"),
            ("running", "old", "ReplaceIamInstanceProfileAssociation"),
            ("stopped", "old", "DisassociateIamInstanceProfile"),
        ],
    )
    def test_a_lost_reply_is_no_failure(self, fleet, account, state, old, action):
        instance = host(fleet, account, state, old)
        fleet.aws.fail(action, "drop")

        modify.instance_profile(account, instance, {"Name": "new"})

        assert self.profile(fleet, instance) == "new"

    def test_a_host_that_is_left_with_none_is_named_with_the_cure(self, fleet, account):
        instance = host(fleet, account, "stopped", "old")
        fleet.aws.fail("AssociateIamInstanceProfile")

        cure = f"associate-iam-instance-profile .*{instance.id} .*Arn=arn:.*/old"
        with pytest.raises(Failure, match=f"MAY HAVE NO INSTANCE PROFILE.*{cure}"):
            modify.instance_profile(account, instance, {"Name": "new"})


@pytest.mark.parametrize("state", PASSAGES)
def test_metadata_options_wait_for_the_host_to_settle(fleet, account, state):
    instance = host(fleet, account, state)

    modify.metadata_options(account, instance, {"HttpTokens": "required"})

    assert driver.describe(fleet, instance.id)["MetadataOptions"]["HttpTokens"] == "required"


@pytest.fixture(params=["volume", "interface", "private_ip", "interface's address"])
def only_one(request, fleet, ec2):
    """Settings that name something which only one host can hold."""
    subnet = Network(ec2).subnet
    entry = {"DeviceIndex": 0, "SubnetId": subnet, "PrivateIpAddress": "10.0.1.9"}
    if request.param == "volume":
        volume = {"device": "/dev/sdf", "volume_id": driver.add_volume(fleet)}
        return {"subnetid": subnet, "volumes": [volume]}
    if request.param == "interface":
        made = ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"]
        entry = {"DeviceIndex": 0, "NetworkInterfaceId": made["NetworkInterfaceId"]}
    if request.param == "private_ip":
        return {"subnetid": subnet, "launch_options": {"PrivateIpAddress": "10.0.1.9"}}
    return {"network_interfaces": [entry]}


def test_a_create_waits_for_a_holder_that_is_shutting_down_and_for_no_other(fleet, only_one, clock):
    fleet.aws.habits.transition_calls, fleet.aws.habits.launch_limit = 0, None
    old = launch(fleet, **only_one)["InstanceId"]
    with pytest.raises(SaltCloudSystemExit, match="InUse"):
        launch(fleet, "web2")
    assert clock.monotonic() < 1

    fleet.aws.habits.transition_calls = MINUTES
    fleet.client().destroy(["web1"])
    fleet.aws.habits.transition_calls = 0
    fleet.aws.clear_trail()

    assert launch(fleet)["InstanceId"] != old
    assert any("InUse" in call.outcome for call in fleet.writes())
    assert fleet.aws.calls("TerminateInstances") == []


class TestVolume:
    @pytest.fixture
    def leaving(self, fleet, account):
        """A host, and a volume that is detaching from its /dev/sdf."""
        instance_id = fleet.aws.add_instance(PROD, "web1")
        volume_id, spare = driver.add_volume(fleet, on=instance_id), driver.add_volume(fleet)
        query.call(account, "DetachVolume", VolumeId=volume_id)
        return instance_id, volume_id, spare

    def test_it_is_attached_once_it_has_detached(self, fleet, account, leaving):
        instance_id, volume_id, _ = leaving

        volumes.attach(account, volume_id, instance_id, "/dev/sdg", PACE)

        assert driver.volumes(fleet)[volume_id]["Attachments"][0]["Device"] == "/dev/sdg"

    def test_its_device_is_used_again_once_it_has_detached(self, fleet, account, leaving):
        instance_id, _, spare = leaving

        volumes.attach(account, spare, instance_id, "/dev/sdf", PACE)

        assert driver.holders(fleet, spare) == [instance_id]

    def test_it_is_deleted_once_it_has_detached_or_been_made(self, fleet, leaving):
        driver.function(fleet, "delete_volume", volume_id=leaving[1])
        new = driver.function(fleet, "create_volume", zone=driver.ZONE)["volumeId"]
        driver.function(fleet, "delete_volume", volume_id=new)

        assert driver.volumes(fleet).keys().isdisjoint([leaving[1], new])

    def test_a_growth_whose_reply_is_lost_is_a_success(self, fleet, account):
        volume_id = driver.add_volume(fleet)
        fleet.aws.fail("ModifyVolume", "drop", times=1)

        modify.change_volume(account, volume_id, {"Size": 9})

        assert outcomes(fleet, "ModifyVolume") == ["drop", "IncorrectModificationState"]
        assert driver.volumes(fleet)[volume_id]["Size"] == 9

    def test_a_growth_that_another_keeps_out_is_a_failure(self, fleet, account):
        volume_id = driver.add_volume(fleet)
        modify.change_volume(account, volume_id, {"Size": 7})

        with pytest.raises(Failure, match="IncorrectModificationState"):
            modify.change_volume(account, volume_id, {"Size": 9})
