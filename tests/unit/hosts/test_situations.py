"""One table of situations, put to every entry point. Each situation is a host of that name."""

import collections
import contextlib
import shutil

import pytest
import salt.cache
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.runners import ec2xacct
from saltext_ec2xacct.saltcore import jobs
from tests.support import safety
from tests.support import upkeep
from tests.support.applying import apply
from tests.support.applying import plan
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.targeting import compile_pillar
from tests.support.targeting import deployed
from tests.support.targeting import master_opts
from tests.support.targeting import roster

Row = collections.namedtuple("Row", "wanted key hard pillar audit own_id unkeyed")
#: wanted: what a create makes of it. key: the inventory's word. hard: whether --hard ends it.
#: own_id: whether salt-ssh knows it by its name. unkeyed: whether its destroy removes the key.
SITUATIONS = {
    "absent": Row("create", None, False, "none", [], False, False),
    "live": Row("exists", "accepted", True, "data", [], True, True),
    "stopped": Row("exists", "accepted", True, "data", [], False, True),
    "unfinished": Row("unfinished", "accepted", True, "data", ["unfinished"], True, True),
    "unlisted": Row("failed", None, False, "error", [], False, False),
    "ended": Row("create", "accepted", False, "error", ["ended"], False, True),
    "renamed": Row("exists", "accepted", True, "data", [], True, True),
    "moved": Row("differs", None, False, "data", [], False, True),
    "twice": Row("failed", "accepted", False, "none", ["namesake"], False, False),
    "elsewhere": Row("failed", "none", False, "none", ["no_key"], True, False),
    "stranger": Row("exists", "none", False, "none", ["no_key"], True, False),
    "stock": Row("exists", "accepted", True, "none", ["adoptable"], True, True),
    "heir": Row("exists", "none", False, "error", ["ended", "no_key"], False, True),
    "vault": Row("exists", "none", False, "none", ["no_key"], False, False),
    "rekeyed": Row("exists", "none", True, "none", ["no_key"], True, False),
    "pending": Row("exists", "pending", False, "none", ["no_key"], True, False),
    "rejected": Row("exists", "rejected", False, "none", ["no_key"], True, False),
    "enrolled": Row("exists", "accepted", False, "data", [], True, True),
    "damaged": Row("failed", None, False, "error", [], False, False),
}
#: What ``ec2xacct.adopt`` makes of each, by a map and then by a filter. Any other is unchanged.
ADOPTION = {
    "absent": ("absent", None),
    "unfinished": ("refused", "refused"),
    "unlisted": ("refused", None),
    "ended": ("absent", None),
    "moved": ("unchanged", None),
    "twice": ("refused", "refused"),
    "elsewhere": ("refused", "refused"),
    "stranger": ("would adopt", "refused"),
    "stock": ("would adopt", "refused"),
    "heir": ("refused", "refused"),
    "vault": ("refused", "refused"),
    "rekeyed": ("refused", "refused"),
    "pending": ("would adopt", "refused"),
    "rejected": ("would adopt", "refused"),
    "damaged": ("refused", "refused"),
}


def column(name):
    return {host: getattr(row, name) for host, row in SITUATIONS.items()}


def arrange(fleet):
    master, aws = safety.master_of(fleet), fleet.aws
    ec2 = aws.client("ec2", PROD)
    deployed(fleet, "prod", "live")
    deployed(fleet, "prod", "stopped", state="stopped")
    deployed(fleet, "prod", "unfinished")
    safety.rewrite_record(fleet, "unfinished", phase="creating")
    deployed(fleet, "prod", "ended", state="terminated")
    deployed(fleet, "prod", "heir", state="terminated")
    deployed(fleet, "prod", "enrolled")
    safety.rewrite_record(fleet, "enrolled", origin="enrolled")
    deployed(fleet, "prod", "rekeyed")
    master.keys.accept("rekeyed", "another key")
    renamed = deployed(fleet, "prod", "once", minion_id="renamed")
    ec2.create_tags(Resources=[renamed], Tags=[{"Key": "Name", "Value": "renamed"}])
    for name, region, instance_id in (
        ("moved", "eu-west-1", aws.add_instance(PROD, "moved", "eu-west-1")),
        ("unlisted", "us-east-1", "i-" + "0" * 17),
    ):
        record = Record(name, "prod", region, "launched", "ready", account_id=PROD)
        record.instance_id, record.profile = instance_id, "prod-web"
        record.bind_key(name, f"key of {name}")
        master.records.write(record)
        master.keys.accept(name, record.public_key)
    for name in ("twice", "twice", "stranger", "stock", "heir", "vault", "pending", "rejected"):
        aws.add_instance(PROD, name)
    aws.add_instance(DEV, "elsewhere")
    safety.accept(fleet, "twice", "stock", "vault")
    for name, folder in (("pending", "minions_pre"), ("rejected", "minions_rejected")):
        (fleet.salt.pki_dir / folder / name).write_text("a key")
    grains = {"grains": {"ipv4": ["127.0.0.1", "192.0.2.7"]}}
    salt.cache.Cache(master_opts(fleet)).store("minions/vault", "data", grains)
    deployed(fleet, "prod", "damaged")
    (record,) = master.records.named("damaged")
    (master.records.folder / "hosts" / f"{record.id}.json").write_text("{")


def by_salt_cloud(fleet, name):
    with jobs.running(jobs.Job(test=True)) as job, contextlib.suppress(SaltCloudSystemExit):
        fleet.client().profile("prod-web", [name])
    statuses = {"created": "create", "unchanged": "exists", "unfinished": "unfinished"}
    return statuses.get(job.results[0].status, "failed") if job.results else "failed"


def pillar_of(fleet, name):
    pillar = compile_pillar(fleet, name)
    return "error" if "_errors" in pillar else "data" if "ec2xacct" in pillar else "none"


@pytest.mark.slow
def test_every_entry_point_agrees(fleet, monkeypatch):
    safety.skip_pauses(monkeypatch)
    arrange(fleet)
    names, wanted = list(SITUATIONS), column("wanted")

    def statuses(report, words):
        return {row["name"]: words.get(row["status"], row["status"]) for row in report["hosts"]}

    assert statuses(plan(fleet, names=names), {"as_configured": "exists"}) == wanted
    existing = wanted | {"moved": "exists"}
    words = {"created": "create", "unchanged": "exists", "finished": "unfinished"}
    assert statuses(apply(fleet, 1, names=names, test=True), words) == existing
    assert {name: by_salt_cloud(fleet, name) for name in names} == existing

    for way, chosen in enumerate(({"profile": "prod-web", "names": names}, {"provider": "*"})):
        rows = upkeep.adopt(fleet, test=True, **chosen)["hosts"]
        results = {row["name"]: row["result"] for row in rows}
        expected = {name: ADOPTION.get(name, ["unchanged"] * 2)[way] for name in names}
        assert {name: results.get(name) for name in names} == expected
    by_apply = statuses(apply(fleet, 1, names=names, test=True, adopt=True), {})
    for name in set(names) - {"absent", "ended", "unfinished"}:
        by_map = ADOPTION.get(name, ["unchanged"])[0]
        assert by_apply[name] == {"refused": "failed", "would adopt": "adopted"}.get(by_map, by_map)

    listed = upkeep._run(fleet, ec2xacct.inventory, state="running,stopped,terminated")["instances"]
    keys = {
        row["name"]: row["key"] for row in sorted(listed, key=lambda r: r["state"] == "running")
    }
    assert {name: keys.get(name) for name in names} == column("key")

    strays = {row["name"] for row in plan(fleet, map={"prod-web": ["new"]}, hard=True)["destroy"]}
    assert {name: name in strays for name in names} == column("hard")

    assert {name: pillar_of(fleet, name) for name in names} == column("pillar")

    findings = upkeep.audit(fleet)["findings"]
    kinds = {name: [f["kind"] for f in findings if f["name"] == name] for name in names}
    assert (kinds, findings[0]["kind"]) == (column("audit"), "damaged")

    ids = roster(fleet, "*")
    assert {name: name in ids for name in names} == column("own_id")
    assert fleet.writes() == []

    before = set(safety.keys(fleet))
    for name in names:
        with contextlib.suppress(SaltCloudSystemExit):
            fleet.client().destroy([name])
    removed = before - set(safety.keys(fleet))
    assert {name: name in removed for name in names} == column("unkeyed")
    assert fleet.live() == [(PROD, "damaged"), (PROD, "twice"), (PROD, "twice")]


def test_deleting_the_cache_changes_no_answer(fleet):
    upkeep.create(fleet, "web1")

    def answers():
        return compile_pillar(fleet, "web1"), plan(fleet), upkeep.audit(fleet), roster(fleet, "*")

    before = answers()
    shutil.rmtree(fleet.salt.cache_dir)

    assert answers() == before
    assert before[0]["ec2xacct"]["profile"] == "prod-web"


def test_a_map_and_apply_both_skip_a_host_whose_requirement_is_stopped(fleet):
    deployed(fleet, "prod", "db1", state="stopped")
    hosts = {"prod-web": ["db1", {"web1": {"requires": ["db1"]}}]}

    by_map = fleet.client().map_run(map_data=hosts)["web1"]["Error"]
    by_apply = apply(fleet, 1, map=hosts)["hosts"][1]["error"]

    assert by_map == by_apply == "web1 is skipped: it requires db1, which is stopped."
    assert fleet.live() == [(PROD, "db1")]


def test_the_record_follows_a_name_that_set_tags_gives(fleet):
    upkeep.create(fleet, "web1")

    fleet.client().action("set_tags", names=["web1"], kwargs={"Name": "db1"})

    assert [(r.name, r.minion_id) for r in safety.records(fleet).values()] == [("db1", "web1")]
    assert plan(fleet, names="db1")["hosts"][0]["ours"] is True


def test_a_plan_waits_for_no_name(fleet):
    deployed(fleet, "prod", "web1")
    safety.rewrite_record(fleet, "web1", phase="creating")
    fleet.salt.configure("cloud", create_lock_timeout=0)

    with safety.master_of(fleet).records.hold(["web1"]):
        assert plan(fleet)["hosts"][0]["status"] == "unfinished"


def test_a_pattern_reaches_every_host_of_a_shared_name(fleet):
    members = [fleet.aws.add_instance(PROD, "web") for _ in range(3)]
    fleet.aws.add_instance(PROD, "web-admin")

    assert set(roster(fleet, "web*")) == {*members, "web-admin"}


@pytest.mark.slow
def test_a_create_that_is_not_done_fails_its_command_and_its_state(fleet):
    fleet.aws.add_instance(DEV, "pay1")
    deployed(fleet, "prod", "web1")
    safety.rewrite_record(fleet, "web1", phase="creating")

    assert "taken by" in fleet.cloud("-p", "prod-web", "pay1", exits=1).output
    states = safety.apply_states(fleet, web1=("profile", {"profile": "prod-web"}))

    assert (states["web1"]["result"], fleet.writes()) == (False, [])
    assert "did not finish" in states["web1"]["comment"]


def test_a_rename_leaves_a_minion_id_that_does_not_come_from_the_name(fleet):
    deployed(fleet, "prod", "web1", minion_id="ip-10-0-0-1.ec2.internal")

    fleet.client().action("rename", names=["web1"], kwargs={"newname": "db1"})

    assert fleet.salt.accepted_keys() == ["ip-10-0-0-1.ec2.internal"]
    assert compile_pillar(fleet, "ip-10-0-0-1.ec2.internal")["ec2xacct"]["tags"] == {"Name": "db1"}


def test_a_fleet_that_is_read_whole_gives_the_same_inventory(fleet, monkeypatch):
    arrange(fleet)
    one_by_one = upkeep._run(fleet, ec2xacct.inventory)

    monkeypatch.setattr(lookup, "_FLEET", 0)

    assert upkeep._run(fleet, ec2xacct.inventory) == one_by_one
