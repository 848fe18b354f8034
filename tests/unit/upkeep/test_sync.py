"""ec2xacct.sync, and enroll for a key that is on record, on masters that share a bucket."""

import dataclasses
import shutil
import types

import pytest

from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.master.records import RetiredKey
from saltext_ec2xacct.master.store import Snapshot
from saltext_ec2xacct.runners import ec2xacct_enroll
from saltext_ec2xacct.upkeep import sync
from tests.support import applying
from tests.support import driver
from tests.support import masters
from tests.support import safety
from tests.support import targeting
from tests.support import upkeep
from tests.support.fleet import PROD


def host(key, *retired, **fields):
    usual = {"minion_id": "web1", "instance_id": f"i-{key}", "public_key": key}
    record = Record("web1", "prod", "us-east-1", "launched", "ready", **usual)
    record.retired_keys = [RetiredKey("web1", one, 0) for one in retired]
    return dataclasses.replace(record, **fields)


GONE = host(None, "old", phase="destroyed")


@pytest.mark.parametrize(
    ("records", "here", "act"),
    [
        ([], {"accepted": "other"}, None),
        ([host("new")], {}, "accept"),
        ([host("new")], {"pending": "other"}, "accept"),
        ([host("new")], {"accepted": "new\n"}, None),
        ([host("new")], {"accepted": "other"}, "conflict"),
        ([host("new", phase="creating")], {}, "accept"),
        ([host("new", instance_id=None)], {}, None),
        ([host("new", origin="stranger")], {}, None),
        ([host(None)], {"accepted": "other"}, None),
        ([host("new", "old")], {"accepted": "old"}, "replace"),
        ([host("new"), GONE], {"accepted": "old"}, "replace"),
        ([GONE], {"accepted": "old"}, "remove"),
        ([GONE], {"pending": "old"}, "remove"),
        ([GONE], {"accepted": "other", "pending": "another"}, None),
        ([GONE], {"rejected": "old"}, None),
        # A profile with pub_key gives the next host the key that the last one retired.
        ([host("old"), GONE], {"accepted": "old"}, None),
        ([host("old", instance_id=None), GONE], {"accepted": "old"}, None),
        ([host("new"), host("old")], {"accepted": "old"}, "conflict"),
        ([host("new", "old"), host("old")], {"accepted": "old"}, "replace"),
        ([host("new")], {"rejected": "new"}, "record_rejection"),
        ([host("new")], {"rejected": "other"}, "conflict"),
        ([host("new"), GONE], {"rejected": "old"}, "accept"),
        ([host("new")], {"rejected": "new", "lifted": True}, "accept"),
        ([host("new", rejected_key="new")], {}, "reject"),
        ([host("new", rejected_key="new")], {"accepted": "new"}, "reject"),
        ([host("new", rejected_key="new")], {"accepted": "other"}, "conflict"),
        ([host("new", rejected_key="new")], {"rejected": "new"}, None),
    ],
)
def test_what_becomes_of_a_key(records, here, act):
    keys = types.SimpleNamespace(
        read=lambda _: here.get("accepted"),
        read_pending=lambda _: here.get("pending"),
        read_rejected=lambda _: here.get("rejected"),
    )

    changes = sync.plan(Snapshot(records), keys, {"web1"} if "lifted" in here else set())

    assert [change.act for change in changes] == ([act] if act else [])


@pytest.fixture
def second(fleet):
    with masters.another(fleet, "second") as other:
        yield other


def files(fleet):
    return {path for path in fleet.salt.pki_dir.rglob("*") if "minions" in path.parent.name}


def test_keys_follow_a_create_a_rename_and_a_destroy_on_another_master(fleet, second):
    masters.share(fleet)
    upkeep.create(fleet, "web1")
    safety.accept(second, "laptop")

    rehearsed = masters.sync(second, test=True)
    assert applying.shown(rehearsed) == "Would accept: web1 1 change to make, 0 conflicts."
    assert second.salt.accepted_keys() == ["laptop"]
    fleet.aws.clear_trail()
    assert masters.changes(masters.sync(second)) == {"web1": "accept"}
    assert safety.keys(second)["web1"] == safety.keys(fleet)["web1"]
    assert (masters.changes(masters.sync(second)), fleet.accounts_called()) == ({}, set())

    driver.action(second, "rename", newname="web2")
    assert masters.changes(masters.sync(fleet)) == {"web1": "remove", "web2": "accept"}
    fleet.client().destroy(["web2"])
    assert masters.changes(masters.sync(second)) == {"web2": "remove"}
    assert (fleet.salt.accepted_keys(), second.salt.accepted_keys()) == ([], ["laptop"])


def test_the_key_of_a_host_that_died_gives_way_to_its_successors(fleet, second):
    masters.share(fleet)
    upkeep.deploy_by_ssm(fleet)
    applying.apply(fleet)
    masters.sync(second)
    upkeep.end(fleet, *safety.ids(fleet))
    applying.apply(fleet)

    assert masters.changes(masters.sync(second)) == {"web1": "replace"}
    assert safety.keys(second) == safety.keys(fleet)


def test_a_key_does_not_come_back_while_its_host_is_being_destroyed(fleet):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    master = safety.master_of(fleet)

    with master.records.hold(["web1"]):
        master.keys.remove("web1", master.keys.read("web1"))
        assert masters.sync(fleet)["busy"] == ["web1"]

    assert fleet.salt.accepted_keys() == []


def test_a_rejection_holds_on_every_master_until_it_is_lifted(fleet, second):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    masters.sync(second)
    keys = safety.master_of(fleet).keys
    keys.reject("web1", key := keys.read("web1"))

    assert masters.changes(masters.sync(fleet)) == {"web1": "record_rejection"}
    assert masters.changes(masters.sync(second)) == {"web1": "reject"}
    shutil.rmtree(fleet.salt.pki_dir)
    (fleet.salt.pki_dir / "minions_pre").mkdir(parents=True)
    (fleet.salt.pki_dir / "minions_pre" / "web1").write_text(key)
    (row,) = masters.run(fleet, ec2xacct_enroll.enroll)["pending"]
    assert "on record as rejected" in row["reason"]
    assert masters.changes(masters.sync(fleet)) == {"web1": "reject"}
    assert [path.parent.name for one in (fleet, second) for path in files(one)] == [
        "minions_rejected"
    ] * 2

    assert masters.changes(masters.sync(fleet, allow="web1", test=True)) == {"web1": "accept"}
    assert masters.changes(masters.sync(second)) == {}
    assert masters.changes(masters.sync(fleet, allow="web1")) == {"web1": "accept"}
    assert masters.changes(masters.sync(second)) == {"web1": "accept"}
    assert "no rejection of web1" in masters.sync(fleet, exits=1, allow="web1")["error"]
    safety.master_of(second).keys.reject("web1", key)
    assert masters.changes(masters.sync(second)) == {"web1": "record_rejection"}


def test_enroll_accepts_a_knock_only_with_the_very_key_on_record(fleet, second):
    masters.share(fleet)
    for name in ("web1", "web2"):
        targeting.deployed(fleet, "prod", name)
    for name in ("web1", "web2"):
        (second.salt.pki_dir / "minions_pre" / name).write_text(safety.keys(fleet)["web1"])
    fleet.aws.clear_trail()

    report = masters.run(second, ec2xacct_enroll.enroll)

    assert [[row["id"] for row in report[key]] for key in ("accepted", "pending")] == [
        ["web1"],
        ["web2"],
    ]
    assert (second.salt.accepted_keys(), fleet.accounts_called()) == (["web1"], set())


def test_local_records_are_uploaded_unless_they_conflict(fleet, second):
    second.salt.configure("cloud", ec2_records=None)
    ids = {name: targeting.deployed(fleet, "prod", name) for name in ("web1", "both")}
    targeting.deployed(second, "prod", "web2")
    targeting.deployed(second, "prod", "web1")
    (both,) = safety.master_of(fleet).records.find("both")
    safety.master_of(second).records.write(dataclasses.replace(both, id="h-1", revision=None))
    masters.share(fleet, init=False)
    second.salt.configure("cloud", ec2_records=masters.SETTING)

    assert "sync init=True" in masters.sync(fleet, exits=1)["error"]
    rehearsed = masters.sync(fleet, init=True, test=True)
    assert masters.objects(fleet, "records") == []
    assert masters.sync(fleet, init=True) == rehearsed | {"test": False}
    assert (rehearsed["made"], rehearsed["uploaded"]) == (True, ["both", "web1"])

    report = masters.sync(second, exits=1)
    ((name, reason),) = (row.values() for row in report["conflicts"])
    assert (report["uploaded"], name, ids["web1"] in reason) == (["web2"], "web1", True)
    assert sorted(one.name for one in safety.records(fleet).values()) == ["both", "web1", "web2"]

    (kept,) = second.salt.pki_dir.glob("ec2xacct/hosts/*")
    assert f"delete {kept.resolve()}" in reason.replace(
        str(second.salt._short), str(second.salt.root)
    )
    kept.unlink()
    report = masters.sync(second, exits=1)
    assert masters.changes(report) == {"both": "accept"}
    assert "salt-key -d web1" in report["conflicts"][0]["reason"]


def test_an_upload_that_is_cut_off_is_finished_by_the_next(fleet):
    for _ in range(2):  # A host that died, and its successor.
        targeting.deployed(fleet, "prod", "web1", public_key="same")
    masters.share(fleet, init=False)
    fleet.aws.fail("s3:PutObject", skip=3, times=1)

    assert "AccessDenied" in masters.sync(fleet, exits=1, init=True)["error"]
    assert masters.sync(fleet)["uploaded"] == ["web1"]
    assert len(safety.records(fleet)) == 2


def test_init_fills_a_store_that_was_deleted_from_the_copy(fleet):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    before = safety.records(fleet)
    for key in masters.objects(fleet, "records"):
        masters.s3(fleet).delete_object(Bucket=masters.BUCKET, Key=key)

    assert masters.sync(fleet, init=True)["uploaded"] == ["web1"]
    assert safety.records(fleet) == before


def test_with_local_records_it_restores_a_deleted_key_and_refuses_init(fleet):
    targeting.deployed(fleet, "prod", "web1")
    (fleet.salt.pki_dir / "minions" / "web1").unlink()

    assert "Set ec2_records" in masters.sync(fleet, exits=1, init=True)["error"]
    assert masters.changes(masters.sync(fleet)) == {"web1": "accept"}


@pytest.mark.parametrize("fate", ["rename", "destroy"])
def test_the_key_of_a_host_that_died_stays_retired_when_its_successor_goes(fleet, second, fate):
    masters.share(fleet)
    upkeep.deploy_by_ssm(fleet)
    applying.apply(fleet)
    masters.sync(second)
    upkeep.end(fleet, *safety.ids(fleet))
    applying.apply(fleet)
    if fate == "rename":
        driver.action(fleet, "rename", newname="web2")
    else:
        driver.function(fleet, "destroy", instance_id=min(safety.ids(fleet)))

    assert masters.changes(masters.sync(fleet)) == {}
    assert masters.changes(masters.sync(second))["web1"] == "remove"


def test_a_hold_that_cannot_be_read_fails_the_sync(fleet):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    (fleet.salt.pki_dir / "minions" / "web1").unlink()
    fleet.aws.fail("s3:GetObject", code="InvalidObjectState")

    report = masters.sync(fleet, exits=1)

    assert (report["busy"], fleet.salt.accepted_keys()) == ([], [])
    assert "InvalidObjectState" in report["conflicts"][0]["reason"]


def rejected_host(fleet):
    """Make web1 and reject its key. Give its instance's id."""
    instance_id, keys = targeting.deployed(fleet, "prod", "web1"), safety.master_of(fleet).keys
    keys.reject("web1", keys.read("web1"))
    return instance_id


def test_the_rejection_of_a_later_host_is_not_taken_for_one_that_was_lifted(fleet):
    rejected_host(fleet)
    masters.sync(fleet)
    fleet.client().destroy(["web1"])
    safety.master_of(fleet).keys.remove_rejected("web1")
    rejected_host(fleet)

    assert masters.changes(masters.sync(fleet)) == {"web1": "record_rejection"}


def test_a_record_from_before_a_rejection_does_not_lift_it(fleet):
    masters.share(fleet)
    rejected_host(fleet)
    (key,) = (key for key in masters.objects(fleet, "records") if key.endswith(".json"))
    earlier = masters.s3(fleet).get_object(Bucket=masters.BUCKET, Key=key)["Body"].read()
    masters.sync(fleet)
    masters.s3(fleet).put_object(Bucket=masters.BUCKET, Key=key, Body=earlier)

    assert masters.changes(masters.sync(fleet)) == {"web1": "record_rejection"}


def test_a_rejection_does_not_pass_to_the_hosts_next_key(fleet, second):
    masters.share(fleet)
    rejected_host(fleet)
    masters.sync(fleet)
    masters.sync(second)
    keys = safety.master_of(fleet).keys
    keys.remove_rejected("web1")
    keys.accept("web1", "a later key")
    upkeep.adopt(fleet, profile="prod-web", names="web1", rekey=True)

    assert masters.changes(masters.sync(fleet)) == {}
    assert masters.changes(masters.sync(second)) == {"web1": "accept"}


def test_allow_lifts_nothing_if_one_id_is_wrong_and_is_audits_advice(fleet):
    rejected_host(fleet)
    masters.sync(fleet)

    assert "no rejection of wbe2" in masters.sync(fleet, exits=1, allow="web1,wbe2")["error"]
    assert masters.changes(masters.sync(fleet)) == {}
    (finding,) = upkeep.audit(fleet)["findings"]
    assert finding["command"] == "salt-run ec2xacct.sync allow=web1"


def test_a_rename_on_a_master_that_lacks_the_key_keeps_an_id_that_is_not_the_name(fleet, second):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1", minion_id="ip-10-0-0-1")

    driver.action(second, "rename", newname="web2")

    assert masters.changes(masters.sync(fleet)) == {}


@pytest.mark.parametrize("retired_by", ["a destroy", "a new key"])
def test_a_master_that_has_not_synced_does_not_adopt_a_retired_key(fleet, second, retired_by):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    masters.sync(second)
    web1 = {"profile": "prod-web", "names": "web1", "rekey": True}
    if retired_by == "a destroy":
        fleet.client().destroy(["web1"])
        fleet.aws.add_instance(PROD, "web1")
    else:
        safety.master_of(fleet).keys.accept("web1", "a later key")
        upkeep.adopt(fleet, **web1)

    (row,) = upkeep.adopt(second, **web1)["hosts"]

    assert (row["result"], "ec2xacct.sync" in str(row["reason"])) == ("refused", True)


def test_init_makes_no_empty_store_for_a_master_whose_hosts_are_in_another(fleet):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    fleet.salt.configure("cloud", ec2_records=masters.SETTING | {"prefix": "prd"})

    assert "s3://shop-salt/prod/" in masters.sync(fleet, exits=1, init=True)["error"]
    assert "no record store at" in masters.sync(fleet, exits=1)["error"]


def test_a_store_that_was_made_anew_does_not_wipe_a_fuller_copy(fleet, second):
    masters.share(fleet)
    targeting.deployed(fleet, "prod", "web1")
    masters.sync(second)
    targeting.deployed(fleet, "prod", "web2")
    before = safety.records(fleet)
    for key in masters.objects(fleet, "records"):
        masters.s3(fleet).delete_object(Bucket=masters.BUCKET, Key=key)
    masters.sync(second, init=True)

    assert "sync init=True" in masters.sync(fleet, exits=1)["error"]
    report = masters.sync(fleet, init=True)
    assert (report["made"], report["uploaded"]) == (False, ["web2"])
    assert safety.records(second) == before


def test_a_rename_does_not_let_a_rejected_key_in_under_the_new_name(fleet):
    rejected_host(fleet)

    driver.action(fleet, "rename", newname="quarantined")

    assert masters.changes(masters.sync(fleet)) == {"web1": "record_rejection"}
