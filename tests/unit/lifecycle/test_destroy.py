"""However a host ended, destroying it again finishes the job."""

import concurrent.futures
import errno
import json
import os
import threading

import pytest
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.minion_keys import MinionKeys
from tests.support import driver
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import OLD_KEY
from tests.support.safety import accept
from tests.support.safety import deploying_nowhere
from tests.support.safety import keys
from tests.support.safety import kinds
from tests.support.safety import make_full
from tests.support.safety import records
from tests.support.safety import resources
from tests.support.safety import rewrite_record
from tests.support.safety import skip_pauses


@pytest.fixture
def web1(fleet, monkeypatch):
    """A host with an elastic IP, a cached node and a recorded key."""
    skip_pauses(monkeypatch)
    make_full(fleet)
    fleet.provider("prod", release_eips_on_destroy=True, deploy=False)
    fleet.salt.configure("cloud", update_cachedir=True)
    instance_id = fleet.client().profile("prod-web", ["web1"])["web1"]["id"]
    accept(fleet, "web1")
    rewrite_record(fleet, "web1", public_key=OLD_KEY)
    return instance_id


def end_in_console(fleet, instance_id, forgotten=False):
    fleet.aws.client("ec2", PROD).terminate_instances(InstanceIds=[instance_id])
    if forgotten:
        fleet.aws._job(PROD, "us-east-1").store.reservations.clear()
        rewrite_record(fleet, "web1", launched_at=1)


def left(fleet):
    cached = [path.name for path in fleet.salt.cache_dir.rglob("web1.p")]
    return kinds(resources(fleet.aws, PROD)) + list(keys(fleet)) + cached + list(records(fleet))


ROUTES = {
    "name": lambda fleet, _: fleet.client().destroy(["web1"]),
    "id": lambda fleet, instance_id: fleet.client().destroy([instance_id]),
    "function": lambda fleet, _: driver.function(fleet, "destroy", name="web1"),
    "map": lambda fleet, _: fleet.cloud("-d", "-m", fleet.map({"prod-web": ["web1"]})),
}


@pytest.mark.parametrize("forgotten", [False, True], ids=["terminated", "forgotten"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_host_that_ended_in_the_console_is_finished(fleet, web1, route, forgotten):
    end_in_console(fleet, web1, forgotten)

    ROUTES[route](fleet, web1)

    assert left(fleet) == []
    assert not fleet.aws.calls("TerminateInstances")


@pytest.mark.parametrize("account_id", [None, DEV], ids=["older record", "other account"])
def test_absence_proves_nothing_outside_the_recorded_account(fleet, web1, caplog, account_id):
    end_in_console(fleet, web1, forgotten=True)
    rewrite_record(fleet, "web1", account_id=account_id)
    fleet.provider("dev", enabled=False)
    before = left(fleet)

    with pytest.raises(SaltCloudSystemExit, match="not found"):
        fleet.client().destroy(["web1"])

    assert left(fleet) == before
    assert f"web1 ({web1})" in caplog.text


@pytest.mark.parametrize(
    "started", [{}, {"launched_at": 4e9}], ids=["just now", "clock stepped back"]
)
def test_a_launch_that_ec2_does_not_list_yet_is_not_absent(fleet, web1, started):
    rewrite_record(fleet, "web1", **started)
    fleet.aws.habits.unknown_for = 1000

    with pytest.raises(SaltCloudSystemExit, match=r"Try again in \d{3,} s"):
        fleet.client().destroy(["web1"])

    assert "web1" in keys(fleet)


def test_a_host_that_was_renamed_elsewhere_is_left_until_it_is_asked_for(fleet, web1):
    ec2 = fleet.aws.client("ec2", PROD)
    ec2.create_tags(Resources=[web1], Tags=[{"Key": "Name", "Value": "db1"}])
    with pytest.raises(SaltCloudSystemExit, match="not found"):
        fleet.client().destroy(["web1"])
    assert "web1" in keys(fleet)

    fleet.client().destroy(["db1"])

    assert left(fleet) == []


def test_where_a_key_is_recorded_no_other_is_removed(fleet, web1):
    (fleet.salt.pki_dir / "minions" / "web1").write_text("a successor's key")

    fleet.client().destroy(["web1"])

    assert keys(fleet) == {"web1": "a successor's key"}


def test_a_full_disk_leaves_nothing_in_aws_and_says_what_is_left(fleet, web1, monkeypatch, caplog):
    def full(path, *_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(files, "replace", full)
        fleet.client().destroy(["web1"])

    assert resources(fleet.aws, PROD) == set()
    assert f"web1 ({web1}) is terminated. Its record was not removed" in caplog.text
    fleet.client().destroy(["web1"])
    assert left(fleet) == []


def test_a_full_disk_in_a_create_hides_no_id(fleet, monkeypatch):
    skip_pauses(monkeypatch)

    def fill():
        def full(path, *_, **__):
            raise OSError(errno.ENOSPC, "No space left on device", str(path))

        monkeypatch.setattr(files, "replace", full)

    fleet.aws.after("RunInstances", fill)
    fleet.aws.fail("TerminateInstances")

    with pytest.raises(SaltCloudSystemExit, match=r"No space left.* NOT undone") as failure:
        fleet.client().profile("prod-web", ["web1"])

    assert fleet.aws.instances()[0].id in str(failure.value)


def test_a_create_waits_for_the_destroy_of_its_name(fleet, web1, monkeypatch):
    terminated, go_on = threading.Event(), threading.Event()
    fleet.aws.after("TerminateInstances", lambda: (terminated.set(), go_on.wait(60)))
    fleet.salt.configure("cloud", create_lock_timeout=0.1)
    removed = []
    monkeypatch.setattr(MinionKeys, "remove", lambda _, key_id, __: removed.append(key_id))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        destroying = pool.submit(fleet.client().destroy, ["web1"])
        assert terminated.wait(60)
        with pytest.raises(SaltCloudSystemExit, match="has held the name web1"):
            fleet.client().profile("prod-web", ["web1"])
        go_on.set()

    assert destroying.result() and removed == ["web1"]


def test_the_next_destroy_settles_a_predecessor_too(fleet, web1):
    end_in_console(fleet, web1)
    fleet.client().profile("prod-web", ["web1"])

    result = fleet.client().destroy(["web1"])["prod"]["ec2"]

    assert sorted(result) == [web1, "web1"]
    assert left(fleet) == []


@pytest.mark.parametrize("console", [False, True])
def test_the_result_names_the_volumes_that_remain(fleet, console):
    fleet.profile("prod-web", volumes=[{"size": 1, "device": "/dev/sdf"}])
    instance_id = fleet.client().profile("prod-web", ["web1"])["web1"]["id"]
    if console:
        end_in_console(fleet, instance_id)

    result = fleet.client().destroy(["web1"])["prod"]["ec2"]["web1"]

    assert result["remaining_volumes"] == list(driver.volumes(fleet)) != []


def test_stop_protection_is_named(fleet):
    fleet.profile("prod-web", launch_options={"DisableApiStop": True})
    fleet.client().profile("prod-web", ["web1"])
    before = records(fleet)

    with pytest.raises(SaltCloudSystemExit, match="--no-disable-api-stop"):
        fleet.client().destroy(["web1"])

    assert records(fleet) == before


def test_a_failure_fires_an_event(fleet):
    fleet.aws.add_instance(PROD, "old")
    for action in ("RunInstances", "TerminateInstances"):
        fleet.aws.fail(action)
    fleet.profile("dev-web", image="no such image")

    for command in (
        lambda client: client.profile("prod-web", ["web1"]),
        lambda client: client.profile("dev-web", ["web2"]),
        lambda client: client.destroy(["old"]),
    ):
        with pytest.raises(SaltCloudSystemExit):
            command(fleet.client())

    fired = {e.data["name"]: e.data for e in fleet.salt.events() if e.tag.endswith("/failed")}
    assert {name: (data["command"], data["account_id"]) for name, data in fired.items()} == {
        "web1": ("create", PROD),
        "web2": ("create", DEV),
        "old": ("destroy", PROD),
    }
    assert "ec2:RunInstances" in json.dumps(fired["web1"])


def test_destroying_a_renamed_host_keeps_its_successors_key(fleet):
    fleet.client().profile("prod-web", ["web1"])
    rewrite_record(fleet, "web1", launched_at=1)
    fleet.client().action("set_tags", names=["web1"], kwargs={"Name": "web1-old"})
    fleet.client().profile("prod-web", ["web1"])
    accept(fleet, "web1")
    fleet.client().destroy(["web1-old"])
    assert (fleet.live(), list(keys(fleet))) == ([(PROD, "web1")], ["web1"])


def test_a_launch_that_never_happened_owns_no_key(fleet, monkeypatch):
    skip_pauses(monkeypatch)
    accept(fleet, "web1")
    fleet.aws.fail("RunInstances", how="500")
    with pytest.raises(SaltCloudSystemExit):
        fleet.client().profile("prod-web", ["web1"])
    fleet.aws.clear_faults()
    rewrite_record(fleet, "web1", launched_at=1)
    fleet.client().destroy(["web1"])
    assert (list(keys(fleet)), records(fleet)) == (["web1"], {})


def test_an_ended_host_does_not_own_a_key_from_before_its_launch(fleet):
    accept(fleet, "web1")
    os.utime(fleet.salt.pki_dir / "minions" / "web1", (1, 1))
    end_in_console(fleet, fleet.client().profile("prod-web", ["web1"])["web1"]["id"])
    fleet.client().destroy(["web1"])
    assert (list(keys(fleet)), records(fleet)) == (["web1"], {})


def test_a_record_does_not_lead_a_destroy_out_of_the_region_that_it_was_given(fleet):
    fleet.client().profile("prod-web", ["web1"])
    fleet.salt.cloud("-L", "eu-west-1", "-d", "web1")
    assert fleet.live() == [(PROD, "web1")]


def test_a_detached_address_of_the_launch_is_released(fleet, web1):
    ec2 = fleet.aws.client("ec2", PROD)
    (address,) = ec2.describe_addresses()["Addresses"]
    ec2.disassociate_address(AssociationId=address["AssociationId"])
    fleet.client().destroy(["web1"])
    assert left(fleet) == []


def test_an_address_that_the_successor_is_lent_survives(fleet, web1):
    end_in_console(fleet, web1)
    rewrite_record(fleet, "web1", launched_at=1)
    address = fleet.aws.client("ec2", PROD).describe_addresses()["Addresses"][0]["AllocationId"]
    interface = {"DeviceIndex": 0, "subnetname": "app", "associate_eip": address}
    fleet.profile("prod-web", network_interfaces=[interface])
    fleet.client().profile("prod-web", ["web1"])
    fleet.client().destroy(["web1"])
    assert resources(fleet.aws, PROD) == {address}


def killed_at(fleet, action):
    """Starts a create of web1, and kills it when EC2 has carried out this call."""
    started = []
    fleet.aws.after(action, lambda: (started[0].kill(), started[0].wait()))
    started.append(fleet.salt.start("salt-cloud", "-y", "-p", "prod-web", "web1"))
    fleet.salt.wait(started[0])


@pytest.mark.slow
@pytest.mark.parametrize("action", ["AssociateAddress", "CreateVolume"])
def test_after_a_killed_create_a_destroy_removes_or_names_everything(fleet, action):
    make_full(fleet)
    fleet.provider("prod", release_eips_on_destroy=True)
    killed_at(fleet, action)
    rewrite_record(fleet, "web1", launched_at=1)
    result = json.dumps(fleet.client().destroy(["web1"]))
    remaining = resources(fleet.aws, PROD)
    assert remaining
    assert [resource for resource in remaining if resource not in result] == []


@pytest.mark.slow
def test_a_killed_launch_in_another_account_is_not_forgotten(fleet, caplog):
    right = fleet.providers["prod"]["role_arn"]
    fleet.provider("prod", role_arn=fleet.aws.add_role("444444444444"))
    killed_at(fleet, "RunInstances")
    fleet.provider("prod", role_arn=right)
    fleet.client().profile("prod-web", ["web1"])
    assert "may have launched web1 in account 444444444444" in caplog.text
    assert {record.account_id for record in records(fleet).values()} == {PROD, "444444444444"}


@pytest.mark.slow
def test_a_failed_redeploy_leaves_the_hosts_key_on_record(fleet, web1):
    with deploying_nowhere(fleet), pytest.raises(SaltCloudSystemExit):
        fleet.client().create("prod", ["web1"], instance_id=web1)
    (record,) = records(fleet).values()
    assert (record.public_key, record.profile) == (OLD_KEY, "prod-web")
    fleet.client().destroy(["web1"])
    assert keys(fleet) == {}
