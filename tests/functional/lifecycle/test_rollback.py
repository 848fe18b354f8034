"""Nothing left behind."""

import os
import signal
import threading

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import accept
from tests.support.safety import add_subnet
from tests.support.safety import deploying_nowhere
from tests.support.safety import ids
from tests.support.safety import keys
from tests.support.safety import kinds
from tests.support.safety import make_full
from tests.support.safety import master_of
from tests.support.safety import resources
from tests.support.safety import skip_pauses
from tests.support.sshd import wait_until


@pytest.fixture
def clock(monkeypatch):
    return skip_pauses(monkeypatch)


def failed_create(fleet):
    with pytest.raises(SaltCloudSystemExit) as failure:
        fleet.client().profile("prod-web", ["web1"])
    return str(failure.value)


def test_a_failed_create_undoes_what_it_made_and_nothing_that_it_was_lent(fleet, clock):
    aws, ec2 = fleet.aws, fleet.aws.client("ec2", PROD)
    subnet = make_full(fleet)
    interface = ec2.create_network_interface(SubnetId=subnet["SubnetId"])["NetworkInterface"]
    volume = ec2.create_volume(Size=1, AvailabilityZone=subnet["AvailabilityZone"])["VolumeId"]
    address = ec2.allocate_address()["AllocationId"]
    profile = fleet.profiles["prod-web"]
    lent_interface = {"NetworkInterfaceId": interface["NetworkInterfaceId"]}
    fleet.profile(
        "prod-web",
        network_interfaces=[
            *profile["network_interfaces"],
            {"DeviceIndex": 1, **lent_interface, "delete_interface_on_terminate": True},
            {"DeviceIndex": 2, "subnetname": "app", "associate_eip": address},
        ],
        volumes=[{"volume_id": volume, "device": "/dev/sdg"}, *profile["volumes"]],
        block_device_mappings=[
            {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 1, "DeleteOnTermination": False}}
        ],
        termination_protection=True,
        ssm_document="join",
    )
    before, namesake = resources(aws, PROD), []
    aws.after("RunInstances", lambda: namesake.append(aws.add_instance(DEV, "web1")))
    aws.fail("CreateAssociation")

    said = failed_create(fleet)

    assert resources(aws, PROD) == before
    assert ids(fleet) == {*namesake}
    assert "Undone: i-" in said
    assert "NOT undone" not in said


def test_what_cannot_be_undone_is_reported_by_id(fleet, clock):
    make_full(fleet)
    for action in ("AttachVolume", "DeleteVolume", "ReleaseAddress"):
        fleet.aws.fail(action)

    said = failed_create(fleet)

    left = resources(fleet.aws, PROD)
    assert kinds(left) == ["eipalloc", "vol"]
    assert all(one in said.partition("NOT undone")[2] for one in left)


@pytest.mark.parametrize(
    ("settings", "count"),
    [({"max_instance": 3}, 3), ({"spot_config": {"spot_price": 0.1, "type": "persistent"}}, 1)],
    ids=["several", "persistent-spot"],
)
def test_no_instance_of_a_failed_launch_is_left_or_comes_back(fleet, clock, settings, count):
    fleet.profile("prod-web", ssm_document="join", **settings)
    fleet.aws.fail("CreateAssociation")

    assert "CreateAssociation" in failed_create(fleet)
    assert [one.state for one in fleet.aws.instances(live=False)] == ["terminated"] * count


def test_an_adopted_instance_is_never_undone(fleet, clock):
    adopted = fleet.aws.add_instance(PROD, None)
    fleet.profile("prod-web", instance_id=adopted)
    fleet.aws.fail("CreateTags")

    assert "kept for inspection" in failed_create(fleet)
    assert ids(fleet) == {adopted}


def test_a_wait_for_a_public_address_ends_and_points_to_ssh_interface(fleet, clock):
    subnet = add_subnet(fleet.aws, PROD)
    fleet.profile("prod-web", subnetid=subnet["SubnetId"], wait_for_ip_timeout=20)
    fleet.aws.fail("DescribeSubnets")

    with deploying_nowhere(fleet):
        said = failed_create(fleet)

    assert "set ssh_interface: private_ips" in said
    assert clock.monotonic() == pytest.approx(20)
    assert resources(fleet.aws, PROD) == set()


@pytest.mark.parametrize(
    ("settings", "refused", "said"),
    [
        ({"ssh_interface": "private_ips"}, None, "to run"),
        ({"spot_config": {"spot_price": 1}}, "RunInstances", "InsufficientInstanceCapacity"),
        ({"volumes": [{"size": 1, "device": "/dev/sdf"}]}, "AttachVolume", "IncorrectState"),
        ({"volumes": [{"size": 1, "device": "/dev/sdf"}]}, "DescribeVolumes", "available"),
        ({"ssm_document": "join"}, "CreateAssociation", "InvalidInstanceId"),
    ],
    ids=["pending", "spot", "attach", "volume", "ssm"],
)
def test_a_wait_for_what_never_comes_has_a_deadline(fleet, clock, settings, refused, said):
    fleet.profile("prod-web", wait_for_ip_timeout=9, wait_for_spot_timeout=9, **settings)
    if refused:
        fleet.aws.fail(refused, code="InvalidVolume.NotFound" if said == "available" else said)
    else:
        fleet.aws.habits.pending_for = 1000

    assert said in failed_create(fleet)
    assert clock.monotonic() == pytest.approx(9)
    assert fleet.live() == []


def test_an_instance_that_dies_at_launch_is_reported_with_its_reason(fleet, clock):
    make_full(fleet)
    fleet.aws.habits.dies_with = "Client.InternalError: Client error on launch"

    assert "StateReason: Client.InternalError: Client error on launch" in failed_create(fleet)
    assert resources(fleet.aws, PROD) == set()


def test_from_waiting_for_ssh_on_a_failure_keeps_the_instance_and_says_how_to_end_it(fleet):
    with deploying_nowhere(fleet):
        said = fleet.cloud("-p", "prod-web", "web1", exits=1).output

    (kept,) = ids(fleet)
    assert f"Instance {kept} in provider 'prod'" in said
    assert "kept for inspection" in said
    assert list(keys(fleet)) == ["web1"]

    fleet.cloud(*said.partition("To remove it: salt-cloud ")[2].splitlines()[0].split())
    assert (fleet.live(), keys(fleet)) == ([], {})


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("-p prod-web web1 web2", signal.SIGINT),
        ("-m MAP", signal.SIGTERM),
        ("-P -m MAP", signal.SIGINT),
        ("-P -p prod-web web1 web2", signal.SIGINT),
    ],
    ids=["profile", "map-sigterm", "parallel-map", "parallel-profile"],
)
def test_an_interrupt_undoes_the_create_and_a_second_does_not_cut_that_short(
    fleet, command, number
):
    aws, path = fleet.aws, fleet.map({"prod-web": ["web1", "web2"]})
    make_full(fleet)
    launches = 2 if "-P" in command else 1
    signalled = threading.Event()
    for _ in range(launches):  # The reply is held back, so the instance's id is not yet known.
        aws.after("RunInstances", lambda: signalled.wait(120))
    aws.after("TerminateInstances", lambda: os.killpg(process.pid, number), skip=launches - 1)
    accept(fleet, "web1")
    master_of(fleet).cache.set_indexed("web1", {"driver": "ec2", "provider": "prod"})
    before = keys(fleet)

    with deploying_nowhere(fleet):
        words = (path if word == "MAP" else word for word in command.split())
        process = fleet.salt.start("salt-cloud", "-y", *words)
        wait_until(lambda: len(fleet.live()) == launches, "the launch")
        os.killpg(process.pid, number)
        signalled.set()
        result = fleet.salt.wait(process, 120)

    assert result.returncode == 1, result.output
    assert "Traceback" not in result.output
    assert result.output.count("Interrupted. Undone: i-") == launches, result.output
    assert len(aws.calls("RunInstances")) == launches
    assert resources(aws, PROD) == set()
    assert keys(fleet) == before


def test_an_interrupt_in_the_undo_of_a_failure_waits_for_it_and_then_stops_the_map(fleet):
    make_full(fleet)
    fleet.aws.fail("AttachVolume")
    fleet.aws.after("TerminateInstances", lambda: os.killpg(process.pid, signal.SIGINT))

    process = fleet.salt.start("salt-cloud", "-y", "-m", fleet.map({"prod-web": ["web1", "web2"]}))

    assert fleet.salt.wait(process).returncode == 1
    assert len(fleet.aws.calls("RunInstances")) == 1
    assert resources(fleet.aws, PROD) == set()


@pytest.fixture
def addresses(fleet):
    """Makes web1 with an elastic IP that we allocate and one that is supplied, and gives both."""
    make_full(fleet)
    supplied = fleet.aws.client("ec2", PROD).allocate_address()["AllocationId"]
    interfaces = fleet.profiles["prod-web"]["network_interfaces"]
    second = {"DeviceIndex": 1, "subnetname": "app", "associate_eip": supplied}
    fleet.profile("prod-web", network_interfaces=[*interfaces, second])
    fleet.client().profile("prod-web", ["web1"])
    (ours,) = {one for one in resources(fleet.aws, PROD) if one.startswith("eip")} - {supplied}
    return ours, supplied


def destroyed(fleet, name):
    result = fleet.client().destroy([name])["prod"]["ec2"][name]
    return [
        {address["allocationId"] for address in result.get(outcome, ())}
        for outcome in ("released_eips", "remaining_eips")
    ]


def test_destroy_names_the_elastic_ips_that_remain(fleet, addresses):
    assert destroyed(fleet, "web1") == [set(), set(addresses)]
    assert resources(fleet.aws, PROD) == set(addresses)


def test_destroy_releases_only_the_elastic_ips_that_we_allocated(fleet, addresses):
    ours, supplied = addresses
    fleet.profile("prod-web", release_eips_on_destroy=True)

    assert destroyed(fleet, "web1") == [{ours}, {supplied}]
    assert resources(fleet.aws, PROD) == {supplied}


def test_elastic_ips_that_cannot_be_read_stop_only_a_destroy_that_is_to_release(fleet, addresses):
    fleet.aws.fail("DescribeAddresses")
    fleet.profile("prod-web", release_eips_on_destroy=True)
    with pytest.raises(SaltCloudSystemExit, match="ec2:DescribeAddresses"):
        fleet.client().destroy(["web1"])
    assert fleet.live() == [(PROD, "web1")]

    fleet.profile("prod-web", release_eips_on_destroy=False)
    remaining = fleet.client().destroy(["web1"])["prod"]["ec2"]["web1"]["remaining_eips"]
    assert len({address["publicIp"] for address in remaining}) == 2


def test_an_elastic_ip_of_ours_that_the_user_gave_to_another_host_is_the_users(fleet, addresses):
    ours, _ = addresses
    destroyed(fleet, "web1")
    interface = {"DeviceIndex": 0, "subnetname": "app", "associate_eip": ours}
    fleet.profile("prod-web", network_interfaces=[interface], release_eips_on_destroy=True)
    fleet.client().profile("prod-web", ["web1"])

    assert destroyed(fleet, "web1") == [set(), {ours}]
