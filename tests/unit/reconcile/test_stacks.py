"""Scaling down: stack= and allow_destroy=, in process against the sandbox."""

import pytest

from saltext_ec2xacct.lifecycle import destroy
from saltext_ec2xacct.master.events import Events
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile import present
from tests.support import driver
from tests.support.applying import apply
from tests.support.applying import described
from tests.support.applying import differences
from tests.support.applying import only
from tests.support.applying import plan
from tests.support.applying import shown
from tests.support.applying import statuses
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import records
from tests.support.safety import rewrite_record

pytestmark = pytest.mark.slow

ONE, TWO = {"prod-web": ["web1"]}, {"prod-web": ["web1", "web2"]}
SHRINK = {"stack": "shop", "allow_destroy": True}


def stacks(fleet):
    return {record.name: record.stack for record in records(fleet).values()}


def names(fleet):
    return [name for _, name in fleet.live()]


def test_only_the_stacks_dropped_hosts_are_destroyed_and_only_on_request(fleet, ec2, monkeypatch):
    fired = []
    fleet.salt.configure("cloud", pool_size=1)  # A worker would fire events in its own process.
    monkeypatch.setattr(Events, "_send", lambda _, tag, *rest: fired.append((tag, rest[-1])))
    fleet.profile("prod-web", volumes=[{"device": "/dev/sdf", "size": 1}])
    apply(fleet, map=TWO, stack="shop")
    apply(fleet, map={"prod-web": ["blog1"]}, stack="blog")
    apply(fleet, names="loose")
    fleet.aws.add_instance(PROD, "stranger")
    assert stacks(fleet) == {"web1": "shop", "web2": "shop", "blog1": "blog", "loose": None}
    smaller = {"prod-web": ["web1", "web3"]}

    assert statuses(plan(fleet, map=ONE)) == {"web1": "as_configured"}
    planned = plan(fleet, map=ONE, stack="shop", detailed_exitcode=True)
    assert (statuses(planned)["web2"], planned["retcode"]) == ("destroy", 2)
    kept = apply(fleet, map=ONE, stack="shop")
    assert (statuses(kept)["web2"], kept["changes"], fleet.writes()) == ("kept", False, [])
    assert "1 would be destroyed" in shown(apply(fleet, map=ONE, test=True, **SHRINK))
    assert fleet.writes() == []

    report = apply(fleet, map=smaller, **SHRINK)

    assert statuses(report) == {"web1": "unchanged", "web3": "created", "web2": "destroyed"}
    assert "Left in AWS: vol-" in shown(report)
    actions = [call.action for call in fleet.writes()]
    assert actions.index("TerminateInstances") > actions.index("AttachVolume")
    assert names(fleet) == ["blog1", "loose", "stranger", "web1", "web3"]
    assert dict(fired)["salt/cloud/web2/destroyed"]["stack"] == "shop"
    assert dict(fired)["salt/cloud/web3/created"]["stack"] == "shop"
    assert plan(fleet, map=smaller, stack="shop", detailed_exitcode=True)["retcode"] == 0


def test_the_whole_map_counts_whatever_is_selected(fleet):
    apply(fleet, map={"prod-web": ["web1", "web2"], "dev-web": ["db1", "db2"]}, stack="shop")
    smaller = {"prod-web": ["web1", {"other": {"name": "web2"}}], "dev-web": ["db1"]}

    report = apply(fleet, map=smaller, names="web1", provider="prod", **SHRINK)

    assert statuses(report) == {"web1": "unchanged", "db2": "destroyed"}
    assert fleet.live() == [(DEV, "db1"), (PROD, "web1"), (PROD, "web2")]


def test_a_host_joins_a_stack_freely_and_changes_it_only_with_adopt(fleet, ec2):
    apply(fleet, map=ONE)
    assert differences(plan(fleet, map=ONE, stack="shop")) == {"stack": (None, "shop", "in_place")}
    assert only(apply(fleet, map=ONE, stack="shop"))["status"] == "updated"
    assert not apply(fleet, map=ONE)["changes"]
    fleet.profile("prod-web", tag={"team": "blog"})

    assert "is in stack shop" in only(apply(fleet, 1, map=ONE, stack="blog"))["error"]
    assert (stacks(fleet), fleet.writes()) == ({"web1": "shop"}, [])
    by_id = {"prod-web": [{"new": {"instance_id": described(ec2)["InstanceId"]}}]}
    assert "is in stack shop" in only(apply(fleet, 1, map=by_id, stack="blog"))["error"]

    apply(fleet, map=ONE, stack="blog", adopt=True)
    assert stacks(fleet) == {"web1": "blog"}
    assert statuses(plan(fleet, map={"prod-web": ["web9"]}, stack="shop")) == {"web9": "create"}


def test_a_stranger_comes_into_a_stack_only_by_adoption(fleet, ec2):
    fleet.aws.add_instance(PROD, "web1")
    assert "adopt=True" in only(apply(fleet, 1, map=ONE, stack="shop"))["error"]
    assert stacks(fleet) == {}
    apply(fleet, map=ONE, stack="shop", adopt=True)
    assert stacks(fleet) == {"web1": "shop"}


def test_a_renamed_or_enrolled_host_and_the_master_are_spared(fleet, ec2, monkeypatch):
    apply(fleet, map={"prod-web": ["web1", "a", "b", "c", "d"]}, stack="shop")
    driver.function(fleet, "rename", name="a", newname="by-salt")
    by_hand = [{"Key": "Name", "Value": "by-hand"}]
    ec2.create_tags(Resources=[described(ec2, "b")["InstanceId"]], Tags=by_hand)
    rewrite_record(fleet, "c", origin="enrolled")
    monkeypatch.setattr(hard_maps, "this_machine", lambda: {described(ec2, "d")["InstanceId"]})

    assert statuses(apply(fleet, map=ONE, **SHRINK)) == {"web1": "unchanged"}
    assert fleet.writes() == []


def test_a_host_that_has_ended_is_cleared_and_its_namesake_in_another_stack_is_not(fleet, ec2):
    apply(fleet, map=TWO, stack="shop")
    ec2.terminate_instances(InstanceIds=[described(ec2, "web2")["InstanceId"]])
    apply(fleet, map={"prod-web": ["web2"]}, stack="blog")

    report = apply(fleet, map=ONE, **SHRINK)

    assert "has ended already" in shown(report)
    assert (fleet.writes(), names(fleet)) == ([], ["web1", "web2"])
    assert sorted(record.stack for record in records(fleet).values()) == ["blog", "shop"]


def test_doubt_of_any_kind_destroys_nothing(fleet):
    whole = {"prod-web": ["web1", "web2"], "dev-web": ["db1"]}
    apply(fleet, map=whole, stack="shop")
    smaller = whole | ONE

    def refused(**arguments):
        report = apply(fleet, 1, **SHRINK | arguments)
        assert fleet.aws.calls("TerminateInstances") == []
        return report.get("error") or shown(report)

    for text in ("", "prod-web: []", "prod-web: [{{ nothing.at_all }}]"):
        assert "gives no hosts" in refused(map=str(fleet.salt.write("bad.map", text)))
    assert "needs stack" in apply(fleet, 1, map=ONE, allow_destroy=True)["error"]
    assert "needs map" in refused(profile="prod-web")
    assert "not one stack's name" in refused(map=ONE, stack="shop,blog")

    fleet.provider("dev", enabled=False)
    assert "'dev', which is not enabled" in refused(map=smaller)
    assert "provider 'dev' is not enabled" in refused(map=ONE)
    fleet.provider("dev", enabled=True)

    fleet.aws.fail("RunInstances")
    assert "web2 is not destroyed: new failed" in refused(
        map=smaller | {"prod-web": ["web1", "new"]}
    )

    fleet.aws.fail("DescribeInstances", account=DEV)
    assert "'dev', which did not answer" in refused(map=smaller, names="web1")
    assert "web2 is not destroyed: db1 failed" in refused(map=ONE)

    del fleet.providers["dev"], fleet.profiles["dev-web"]
    fleet.provider("prod")
    fleet.profile("prod-web")
    assert "no enabled provider reaches that account" in refused(map=ONE)


def test_destroys_own_rules_hold(fleet, ec2):
    apply(
        fleet, map={"prod-web": ["web1", {"db1": {"termination_protection": True}}]}, stack="shop"
    )
    assert "is protected from termination" in shown(apply(fleet, 1, map=ONE, **SHRINK))
    assert names(fleet) == ["db1", "web1"]


def test_a_host_that_leaves_the_stack_after_the_plan_is_left_alone(fleet, ec2, monkeypatch):
    apply(fleet, map=TWO, stack="shop")
    run = destroy.run

    def after_a_move(*args):
        rewrite_record(fleet, "web2", stack="blog")
        return run(*args)

    monkeypatch.setattr(destroy, "run", after_a_move)

    assert "has just left stack shop" in shown(apply(fleet, 1, map=ONE, **SHRINK))
    assert fleet.writes() == []


@pytest.mark.parametrize("test", [True, False])
def test_the_state_notes_a_stack_and_destroys_nothing(fleet, ec2, test):
    apply(fleet, map=ONE)
    apply(fleet, map={"prod-web": ["web2"]}, stack="shop")
    opts = {"conf_file": str(fleet.salt.config_dir / "master")}
    args = {"name": "web1", "profile": "prod-web", "stack": "shop", "test": test}

    assert present.run(opts, args, {})["changes"] == {"stack": {"old": None, "new": "shop"}}
    assert stacks(fleet) == {"web1": None if test else "shop", "web2": "shop"}
    assert "only salt-run" in present.run(opts, args, {"allow_destroy": True})["comment"]


def test_a_plan_names_the_data_that_a_destroy_deletes_and_is_held_to_that(fleet, ec2, tmp_path):
    fleet.profile("prod-web", volumes=[{"device": "/dev/sdf", "size": 1}])
    apply(fleet, map=TWO, stack="shop")
    path = str(tmp_path / "shop.plan")
    assert "deletes" not in shown(plan(fleet, map=ONE, save=path, **SHRINK))

    fleet.client().action("delvol_on_destroy", names=["web2"])

    assert "The plan no longer holds" in apply(fleet, 1, plan=path)["error"]
    assert fleet.writes() == []
    disks = described(ec2, "web2")["BlockDeviceMappings"]
    (data,) = (disk["Ebs"]["VolumeId"] for disk in disks if disk["DeviceName"] == "/dev/sdf")
    assert f"Its destroy deletes {data} (/dev/sdf)." in shown(plan(fleet, map=ONE, **SHRINK))
