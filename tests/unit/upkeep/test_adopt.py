"""ec2xacct.adopt, the same through apply, and what plan and audit say of hosts and volumes left."""

import shlex

import pytest
import salt.cache

from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.reconcile import adoption
from tests.support import safety
from tests.support import upkeep
from tests.support.applying import apply
from tests.support.applying import described
from tests.support.applying import only
from tests.support.applying import plan
from tests.support.applying import shown
from tests.support.applying import statuses
from tests.support.deploying import public_key
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.launching import disks_of
from tests.support.targeting import compile_pillar
from tests.support.targeting import deployed
from tests.support.targeting import master_opts
from tests.support.upkeep import adopt
from tests.support.upkeep import audit

WEB1 = {"profile": "prod-web", "names": "web1"}
SDF = {"device": "/dev/sdf", "size": 5}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    safety.skip_pauses(monkeypatch)


@pytest.fixture
def ec2(fleet):
    return fleet.aws.client("ec2", PROD)


def attach(ec2, device):
    instance = described(ec2)
    zone = instance["Placement"]["AvailabilityZone"]
    volume_id = ec2.create_volume(AvailabilityZone=zone, Size=5)["VolumeId"]
    ec2.attach_volume(VolumeId=volume_id, InstanceId=instance["InstanceId"], Device=device)
    return volume_id


def bound(fleet, minion_id):
    return compile_pillar(fleet, minion_id).get("ec2xacct", {}).get("instance_id")


def report_grains(fleet, minion_id, grains):
    """Cache them both where Salt 3008 does, and where earlier lines do."""
    cache = salt.cache.Cache(master_opts(fleet))
    cache.store(f"minions/{minion_id}", "data", {"grains": grains})
    cache.store("grains", minion_id, grains)


def settle(fleet, command):
    _, runner, *words = shlex.split(command)
    assert runner == "ec2xacct.adopt"
    return adopt(fleet, **dict(word.split("=") for word in words))


def test_a_maps_host_gets_its_pillar_and_its_volume_grows_and_outlives_it(fleet, ec2):
    instance_id = fleet.aws.add_instance(PROD, "web1")
    data, other = attach(ec2, "/dev/sdf"), attach(ec2, "/dev/sdg")
    safety.accept(fleet, "web1.example.com")
    fleet.profile("prod-web", minion={"append_domain": "example.com"})
    fleet.profile("prod-web", volumes=[SDF | {"size": 8}], del_all_vols_on_destroy=True)
    hosts = str(fleet.map({"prod-web": ["web1", "web2"]}))
    fleet.aws.clear_trail()

    assert "1 absent, 1 to adopt." in shown(adopt(fleet, map=hosts, test=True))
    assert safety.records(fleet) == {}
    row = adopt(fleet, map=hosts)["hosts"][0]

    assert (row["result"], row["evidence"], row["volumes"]) == ("adopted", "map", [data])
    assert (fleet.writes(), bound(fleet, "web1.example.com")) == ([], instance_id)
    assert adopt(fleet, map=hosts)["hosts"][0]["result"] == "unchanged"
    assert audit(fleet)["findings"] == []
    apply(fleet)
    assert disks_of(ec2, described(ec2))["/dev/sdf"]["Size"] == 8
    fleet.client().destroy(["web1"])
    assert fleet.salt.accepted_keys() == []
    assert {data, other} <= {volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]}
    assert audit(fleet)["findings"] == []
    assert data in shown(plan(fleet)) and other not in shown(plan(fleet))


def test_apply_mends_a_record_without_a_key_and_grows_in_the_same_run(fleet, ec2):
    instance_id = fleet.aws.add_instance(PROD, "web1")
    attach(ec2, "/dev/sdf")
    safety.accept(fleet, "web1")
    bare = Record("web1", "prod", "us-east-1", "adopted", "ready", instance_id=instance_id)
    safety.master_of(fleet).records.write(bare)
    fleet.profile("prod-web", volumes=[SDF | {"size": 8}])
    assert "adopt=True" in only(apply(fleet, 1))["error"]

    assert statuses(apply(fleet, adopt=True, test=True)) == {"web1": "adopted"}
    assert bound(fleet, "web1") is None
    assert statuses(apply(fleet, adopt=True)) == {"web1": "adopted"}

    assert (bound(fleet, "web1"), [c.action for c in fleet.writes()]) == (
        instance_id,
        ["ModifyVolume"],
    )
    assert statuses(apply(fleet, adopt=True)) == {"web1": "unchanged"}


def test_a_lost_record_is_a_finding_and_one_command_mends_it(fleet):
    instance_id = upkeep.create(fleet, "web1")
    store = safety.master_of(fleet).records
    store.delete(*store.named("web1"))

    (finding,) = audit(fleet, provider="prod")["findings"]
    row = only(settle(fleet, finding["command"]))

    assert (finding["kind"], row["evidence"]) == ("adoptable", "client token")
    assert (row["profile"], bound(fleet, "web1")) == ("prod-web", instance_id)
    assert audit(fleet)["findings"] == []


def test_a_filter_takes_a_minion_named_by_dns_once_it_has_reported_its_instance(fleet, ec2):
    instance_id = fleet.aws.add_instance(PROD, "web1", tags={"aws:autoscaling:groupName": "web"})
    minion_id = described(ec2)["PrivateDnsName"].partition(".")[0]
    safety.accept(fleet, minion_id)
    refused = adopt(fleet, name="web1")
    assert (refused["retcode"], safety.records(fleet)) == (1, {})
    assert [(f["kind"], f["command"]) for f in audit(fleet)["findings"]] == [("adoptable", None)]
    report_grains(fleet, minion_id, {"instance_id": instance_id})

    report = adopt(fleet, name="web1")

    assert "reported instance id Its key was found by the private DNS name." in shown(report)
    assert bound(fleet, minion_id) == instance_id
    assert [record.origin for record in safety.records(fleet).values()] == ["enrolled"]


def test_a_groups_member_is_adopted_though_its_profile_could_launch_nothing(fleet):
    fleet.salt.profiles({"workers": {"provider": "prod"}})
    instance_id = fleet.aws.add_instance(PROD, "worker", tags={marks.PROFILE: "workers"})
    safety.accept(fleet, f"workers-{instance_id}")

    row = only(adopt(fleet, provider="prod"))

    assert (row["result"], row["profile"]) == ("adopted", "workers"), row["reason"]
    assert bound(fleet, f"workers-{instance_id}") == instance_id


def test_an_unfinished_host_whose_minion_has_reported_is_not_deployed_again(fleet):
    instance_id = deployed(fleet, "prod", "web1", profile=None)
    safety.rewrite_record(fleet, "web1", phase="creating")
    assert "deploy=False" not in audit(fleet)["findings"][0]["command"]

    report_grains(fleet, "web1", {"instance_id": instance_id})

    assert audit(fleet)["findings"][0]["command"].endswith(" deploy=False")


@pytest.mark.parametrize("doubt", ["namesake", "silence", "one id for two"])
def test_a_key_that_another_instance_could_own_is_bound_to_none(fleet, doubt):
    fleet.salt.configure("cloud", unique_names=False)
    fleet.aws.add_instance(PROD, "web1")
    safety.accept(fleet, "web1")
    chosen = dict(WEB1)
    if doubt == "namesake":
        fleet.aws.add_instance(DEV, "web1")
    elif doubt == "silence":
        fleet.aws.fail("DescribeInstances", "refuse", DEV)
    else:
        fleet.aws.add_instance(PROD, "web2")
        fleet.profile("prod-web", minion={"id": "web1"})
        chosen["names"] = "web1,web2"

    assert {row["result"] for row in adopt(fleet, **chosen)["hosts"]} == {"refused"}
    assert "may not be its own" in shown(apply(fleet, 1, adopt=True, **chosen))
    assert safety.records(fleet) == {}


@pytest.mark.parametrize("change", ["key", "name", "end"])
def test_what_changes_after_the_plan_is_not_adopted(fleet, ec2, monkeypatch, change):
    instance_id = fleet.aws.add_instance(PROD, "web1")
    safety.accept(fleet, "web1")
    run = adoption.run

    def late(master, planned):
        if change == "key":
            master.keys.accept("web1", "a later key")
        elif change == "name":
            ec2.create_tags(Resources=[instance_id], Tags=[{"Key": "Name", "Value": "db1"}])
        else:
            upkeep.end(fleet, instance_id)
        return run(master, planned)

    monkeypatch.setattr(adoption, "run", late)

    assert (only(adopt(fleet, **WEB1))["result"], safety.records(fleet)) == ("failed", {})


def test_a_saved_plan_binds_only_the_key_that_it_showed(fleet, tmp_path):
    instance_id, saved = fleet.aws.add_instance(PROD, "web1"), str(tmp_path / "web.plan")
    keys, hosts = safety.master_of(fleet).keys, str(fleet.map({"prod-web": ["web1"]}))
    keys.accept("web1", "a key")
    assert "records the key web1" in shown(plan(fleet, map=hosts, adopt=True, save=saved))

    keys.accept("web1", "a later key")
    assert "adoption" in apply(fleet, 1, map=hosts, plan=saved)["error"]
    keys.accept("web1", "a key")
    apply(fleet, map=hosts, plan=saved)

    assert bound(fleet, "web1") == instance_id


def test_a_new_key_is_bound_only_on_request(fleet):
    instance_id = deployed(fleet, "prod", "web1")
    safety.master_of(fleet).keys.accept("web1", "a later key")

    assert "rekey=True" in only(adopt(fleet, **WEB1))["reason"]
    assert bound(fleet, "web1") is None
    adopt(fleet, rekey=True, **WEB1)
    assert bound(fleet, "web1") == instance_id


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "needs map=FILE, or a filter"),
        ({"test": True}, "needs map=FILE, or a filter"),
        ({"name": "nobody"}, "No live instance passes"),
        ({"tag": {"env": None}}, "no value"),
        (WEB1 | {"tag": "env"}, "tag= does not go with"),
        ({"names": "web1"}, "Give either map=FILE"),
    ],
)
def test_a_selection_that_is_empty_or_unclear_is_refused(fleet, given, said):
    fleet.aws.add_instance(PROD, "web1")

    assert said in adopt(fleet, **given)["error"]


@pytest.mark.parametrize("state", ["running", "stopped"])
@pytest.mark.parametrize("tags", [{}, {marks.PROFILE: "prod-web"}])
def test_audit_has_no_command_for_what_may_be_another_masters_minion(fleet, state, tags):
    fleet.aws.add_instance(PROD, "web1", state=state, tags=tags)

    assert [(f["kind"], f["command"]) for f in audit(fleet)["findings"]] == [("no_key", None)]


@pytest.mark.slow
def test_a_recorded_key_that_this_master_lacks_is_accepted_and_not_replaced(fleet):
    instance_id = deployed(fleet, "prod", "web1", public_key=public_key("web1"))
    (fleet.salt.pki_dir / "minions" / "web1").unlink()

    (finding,) = audit(fleet)["findings"]
    upkeep.settle(fleet, finding["command"])

    assert (finding["command"], bound(fleet, "web1")) == ("salt-run ec2xacct.sync", instance_id)


@pytest.mark.slow
def test_an_earlier_hosts_volume_is_in_the_plan_and_is_offered_to_the_new_host(fleet, ec2):
    fleet.profile("prod-web", volumes=[SDF], del_root_vol_on_destroy=True)
    upkeep.create(fleet, "web1")
    data = disks_of(ec2, described(ec2))["/dev/sdf"]["VolumeId"]
    fleet.client().destroy(["web1"])

    assert f"An earlier web1 left {data} (5 GiB" in shown(plan(fleet))
    assert only(plan(fleet, names="web2"))["notes"] == []
    reusing = {"prod-web": [{"web1": {"volumes": [{"device": "/dev/sdf", "volume_id": data}]}}]}
    assert only(plan(fleet, map=reusing))["notes"] == []

    def finding():
        return next(one for one in audit(fleet)["findings"] if one["id"] == data)

    stranger = fleet.aws.add_instance(PROD, "web1")
    assert "attach_volume" not in finding()["command"]
    fleet.client().destroy([stranger])
    upkeep.create(fleet, "web1")
    assert "delete_volume" in finding()["detail"]
    upkeep.settle(fleet, finding()["command"])
    assert disks_of(ec2, described(ec2))["/dev/sdg"]["VolumeId"] == data
