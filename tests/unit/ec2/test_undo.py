"""An undo removes what the launch made, and nothing else."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.rollback import Rollback
from saltext_ec2xacct.errors import IdentityError
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.safety import resources

pytestmark = pytest.mark.usefixtures("clock")

PERSISTENT = [{"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 1, "DeleteOnTermination": False}}]


def failed_create(fleet, **settings):
    """The message of a create that fails at its last step, if no sooner."""
    fleet.profile("prod-web", ssm_document="join", **settings)
    fleet.aws.fail("CreateAssociation")
    with pytest.raises(SaltCloudSystemExit) as failure:
        fleet.client().profile("prod-web", ["web1"], deploy=False)
    return str(failure.value)


def attach_at_boot(fleet, ec2, doomed):
    """Has the next instance attach a volume and an interface that exist already."""
    zone = [{"Name": "availability-zone", "Values": ["us-east-1a"]}]
    subnet = ec2.describe_subnets(Filters=zone)["Subnets"][0]["SubnetId"]
    volume = ec2.create_volume(AvailabilityZone="us-east-1a", Size=500)["VolumeId"]
    made = ec2.create_network_interface(SubnetId=subnet)
    interface = made["NetworkInterface"]["NetworkInterfaceId"]

    def boot():
        host = {"InstanceId": fleet.aws.instances(PROD)[0].id}
        ec2.attach_volume(VolumeId=volume, Device="/dev/sdh", **host)
        attached = ec2.attach_network_interface(NetworkInterfaceId=interface, DeviceIndex=1, **host)
        end = {"DeleteOnTermination": doomed}
        ec2.modify_instance_attribute(
            BlockDeviceMappings=[{"DeviceName": "/dev/sdh", "Ebs": end}], **host
        )
        ec2.modify_network_interface_attribute(
            NetworkInterfaceId=interface,
            Attachment={"AttachmentId": attached["AttachmentId"], **end},
        )

    fleet.aws.after("RunInstances", boot)
    fleet.profile("prod-web", subnetid=subnet)
    return {volume, interface}


@pytest.mark.parametrize("doomed", [False, True])
def test_what_a_boot_script_attached_is_named_and_survives(fleet, ec2, doomed):
    bystanders = attach_at_boot(fleet, ec2, doomed)

    message = failed_create(fleet, block_device_mappings=PERSISTENT)

    assert resources(fleet.aws, PROD) == bystanders
    assert all(f"{bystander} (left alone" in message for bystander in bystanders)


def test_an_instance_is_kept_if_a_bystander_cannot_be_saved_from_it(fleet, ec2):
    bystanders = attach_at_boot(fleet, ec2, doomed=True)
    fleet.aws.fail("ModifyInstanceAttribute")

    message = failed_create(fleet)

    (instance,) = fleet.aws.instances(PROD)
    assert resources(fleet.aws, PROD) > bystanders
    assert f"{instance.id} (kept, or vol-" in message.partition("NOT undone")[2]


def test_without_marks_a_persistent_volume_is_named_and_left(fleet, ec2):
    fleet.aws.fail("RunInstances", times=1)

    message = failed_create(fleet, block_device_mappings=PERSISTENT)

    (volume,) = resources(fleet.aws, PROD)
    assert f"{volume} (left alone" in message


def test_a_templates_own_interface_is_not_the_launchs(fleet, ec2):
    made = ec2.create_network_interface(SubnetId=Network(ec2).subnet)
    interface = made["NetworkInterface"]["NetworkInterfaceId"]
    data = {"NetworkInterfaces": [{"DeviceIndex": 0, "NetworkInterfaceId": interface}]}
    ec2.create_launch_template(LaunchTemplateName="web", LaunchTemplateData=data)
    options = {"LaunchTemplate": {"LaunchTemplateName": "web"}}

    message = failed_create(fleet, launch_options=options, ssh_interface="private_ips")

    assert "Undone: i-" in message
    assert resources(fleet.aws, PROD) == {interface}


def test_both_lags_after_a_launch_are_waited_out(fleet, ec2):
    aws = fleet.aws
    aws.habits.pending_for, aws.habits.late_disks = 1000, True
    aws.fail("CancelSpotInstanceRequests", code="InvalidSpotInstanceRequestID.NotFound", times=1)

    def list_disks_soon():
        aws.after("DescribeInstances", lambda: setattr(aws.habits, "late_disks", False), skip=3)

    aws.after("RunInstances", list_disks_soon)

    message = failed_create(
        fleet,
        block_device_mappings=PERSISTENT,
        spot_config={"type": "persistent"},
        wait_for_ip_timeout=0,
    )

    assert "NOT undone" not in message
    assert resources(aws, PROD) == set()


def test_stop_protection_does_not_block_an_undo(fleet, ec2):
    assert "NOT undone" not in failed_create(fleet, launch_options={"DisableApiStop": True})
    assert resources(fleet.aws, PROD) == set()


def test_a_volume_that_kms_refuses_fails_soon(fleet, ec2, clock):
    fleet.aws.habits.refused_keys = ["alias/disks"]
    volume = {"device": "/dev/sdf", "size": 1, "encrypted": True, "kmskeyid": "alias/disks"}

    message = failed_create(
        fleet, volumes=[volume], wait_for_ip_timeout=600, wait_for_ip_interval=15
    )

    assert "KMS key" in message
    assert clock.monotonic() <= 60  # One pause while the instance is pending, then 45 s.
    assert resources(fleet.aws, PROD) == set()


def undo_under(fleet, account, monkeypatch, setback):
    """Undoes a launch while ``setback`` may raise before each call."""
    made = Rollback(
        account, [fleet.aws.add_instance(PROD, "web1")], launch={"ClientToken": "token"}
    )
    call = query.call
    monkeypatch.setattr(query, "call", lambda *args, **params: setback() or call(*args, **params))
    return made, made.undo()


def test_a_local_failure_hides_no_id(fleet, account, monkeypatch):
    def out_of_descriptors():
        raise OSError(24, "Too many open files")

    made, left = undo_under(fleet, account, monkeypatch, out_of_descriptors)

    assert f"{made.instances[0]} ([Errno 24] Too many open files)" in left


def sts_down_until(clock, seconds, code="Unreachable"):
    def setback():
        if clock.monotonic() < seconds:
            raise IdentityError("STS is down.", code)

    return setback


def test_an_undo_rides_out_a_brief_outage_of_sts(fleet, account, monkeypatch, clock):
    _, left = undo_under(fleet, account, monkeypatch, sts_down_until(clock, 8))

    assert (left, fleet.live()) == ([], [])


@pytest.mark.parametrize(
    "wait", [lambda call, pace: waiting.until(call, pace, "it"), waiting.ride_out]
)
@pytest.mark.parametrize(
    ("code", "least", "most"), [("Throttling", 60, 65), ("AccessDenied", 0, 0)]
)
def test_a_wait_bears_an_outage_for_a_minute_and_a_denial_not_at_all(
    clock, wait, code, least, most
):
    with pytest.raises(IdentityError):
        wait(sts_down_until(clock, 1000, code), waiting.Pace(600))

    assert least <= clock.monotonic() <= most
