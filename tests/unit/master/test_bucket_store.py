"""Records in S3: what reading costs, outages, holds that lapse, and stores that are not there."""

import pytest

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import bucket_store
from saltext_ec2xacct.master import leases
from saltext_ec2xacct.master.minion_keys import MinionKeys
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.master.store import Damaged
from saltext_ec2xacct.runners import ec2xacct as onboarding
from saltext_ec2xacct.runners import ec2xacct_upkeep
from saltext_ec2xacct.sandbox import s3 as sandbox_s3
from saltext_ec2xacct.settings import table
from saltext_ec2xacct.targeting import minion_data
from tests.support import applying
from tests.support import driver
from tests.support import masters
from tests.support import safety
from tests.support import targeting
from tests.support import upkeep
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.sshd import wait_until


@pytest.fixture
def shared(fleet, monkeypatch):
    safety.skip_pauses(monkeypatch)
    masters.share(fleet, create_lock_timeout=0)
    return fleet


def store_of(fleet):
    return safety.master_of(fleet).records


def record(name="web1", **fields):
    return Record(name, "prod", "us-east-1", "launched", "ready", **fields)


def pillar(fleet, minion_id="web1", **options):
    return targeting.compile_pillar(fleet, minion_id, ext_pillar=[{"ec2xacct": options}])


@pytest.mark.parametrize(
    ("written", "prefix"),
    [({}, ""), ({"prefix": "prod"}, "prod/"), ({"prefix": "/a/b/"}, "a/b/"), ({"prefix": 7}, "7/")],
)
def test_a_prefix_is_one_folder_however_it_is_written(written, prefix):
    stated = {"ec2_records": {"bucket": "shop", "provider": "dev"} | written}

    assert table.read(stated, "ec2_records", "Cloud")["prefix"] == prefix


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"prefx": "prod"}, "has no key 'prefx'"),
        ({"provider": None}, "needs provider"),
        ({"bucket": "s3://shop/prod"}, "must be a name alone"),
        ({"prefix": "prod*"}, "cannot have"),
        ({"prefix": "sdb://vault/prefix"}, "sdb://"),
    ],
)
def test_a_setting_that_could_mean_another_store_is_refused(written, complaint):
    stated = {"ec2_records": {"bucket": "shop", "provider": "dev"} | written}

    with pytest.raises(Failure, match=complaint):
        table.read(stated, "ec2_records", "Cloud")


def test_reading_costs_a_listing_and_the_records_that_changed(shared):
    records = [record(f"web{number}") for number in range(4)]
    with masters.another(shared, "second") as second:
        writer = store_of(second)
        for one in records:
            writer.write(one)
        store_of(shared).snapshot()
        writer.write(records[0])
        writer.delete(records[1])
    shared.aws.clear_trail()

    reader = store_of(shared)

    assert [len(reader.find(one.name)) for one in records] == [1, 0, 1, 1]
    assert masters.s3_calls(shared) == ["ListBucket", "GetObject"]
    assert {call.account for call in shared.aws.calls(service="s3")} == {DEV}


def test_a_listing_is_followed_to_its_last_page(shared, monkeypatch):
    for number in range(3):
        store_of(shared).write(record(f"web{number}"))
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    shared.aws.clear_trail()

    assert len(store_of(shared).current().records) == 3
    assert masters.s3_calls(shared) == ["ListBucket"] * 2


@pytest.mark.parametrize("keys_have_times", [True, False])
def test_a_warm_pillar_makes_no_call_and_a_new_key_has_the_copy_renewed(
    shared, monkeypatch, keys_have_times
):
    if not keys_have_times:  # As with the key drivers of Salt 3008.
        monkeypatch.setattr(MinionKeys, "changed_at", lambda *_: None)
        monkeypatch.setattr(minion_data, "_UNRECORDED_TTL", 0)
    first = targeting.deployed(shared, "prod", "web1")
    pillar(shared)
    shared.aws.clear_trail()

    assert pillar(shared)["ec2xacct"]["instance_id"] == first
    assert masters.s3_calls(shared) == []

    with masters.another(shared, "second") as second:
        later = targeting.deployed(second, "prod", "web2")
    safety.master_of(shared).keys.accept("web2", f"key of {later}")  # As a cluster's peer does.
    assert pillar(shared, "web2")["ec2xacct"]["instance_id"] == later


@pytest.mark.parametrize(
    ("how", "code"), [("unreachable", None), ("refuse", None), ("page", "200")]
)
def test_in_an_outage_listings_and_the_pillar_go_by_the_copy(shared, how, code, caplog):
    instance_id = targeting.deployed(shared, "prod", "web1")
    shared.aws.fail("s3:*", how, code=code)

    assert pillar(shared, cache_ttl=0)["ec2xacct"]["instance_id"] == instance_id
    shared.aws.clear_trail()
    assert pillar(shared, cache_ttl=0)["ec2xacct"]["instance_id"] == instance_id
    assert masters.s3_calls(shared) == []
    assert applying.statuses(applying.plan(shared)) == {"web1": "as_configured"}
    assert "Going by this master's copy of" in caplog.text


@pytest.mark.slow
def test_in_an_outage_every_change_is_refused(shared):
    instance_id = upkeep.create(shared, "web1")
    upkeep.end(shared, upkeep.create(shared, "gone"))
    shared.profile("prod-web", tag={"new": "tag"})
    shared.aws.fail("s3:*")
    shared.aws.clear_trail()

    for change in (
        lambda: shared.client().profile("prod-web", ["web2"]),
        lambda: shared.client().destroy(["web1"]),
        lambda: driver.action(shared, "rename", newname="web3"),
        lambda: driver.action(shared, "set_tags", team="shop"),
        lambda: driver.action(shared, "stop"),
        lambda: driver.function(shared, "create_volume", zone="us-east-1a", size=1),
        lambda: upkeep.action(shared, "stop", name="web1"),
        lambda: upkeep.audit(shared, prune=True),
        lambda: masters.run(shared, ec2xacct_upkeep.forget, next(iter(safety.records(shared)))),
        lambda: masters.sync(shared, exits=1),
        lambda: applying.apply(shared, exits=1),
    ):
        try:
            outcome = change()
        except Exception as error:
            outcome = error
        assert "s3://shop-salt/prod/ cannot be reached" in str(outcome)
        assert shared.writes() == []
    assert (safety.ids(shared), shared.salt.accepted_keys()) == ({instance_id}, ["gone", "web1"])


def no_copy(fleet):
    for path in fleet.salt.pki_dir.glob("ec2xacct/copies/*"):
        path.write_text("{")
    fleet.aws.fail("s3:*")


def not_uploaded(fleet):
    store_of(fleet).local.write(record("old"))


def no_mark(fleet):
    masters.s3(fleet).delete_object(Bucket=masters.BUCKET, Key="prod/records/mark")


def configured(**options):
    return lambda fleet: fleet.salt.configure("cloud", **options)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (configured(ec2_records=masters.SETTING | {"prefix": "prd"}), "no record store at"),
        (configured(ec2_records=masters.SETTING | {"bucket": "shop"}), "no bucket shop"),
        (configured(ec2_records=masters.SETTING | {"provider": "tools"}), "no ec2 provider"),
        (configured(ec2_records=masters.SETTING | {"provider": "stage"}), "no copy of them"),
        (configured(ec2_records=None), "has no ec2_records"),
        (no_mark, "no record store at"),
        (no_copy, "no copy of them"),
        (not_uploaded, "To upload them"),
    ],
)
def test_a_store_that_is_not_all_there_is_never_taken_for_empty(shared, spoil, complaint, caplog):
    targeting.deployed(shared, "prod", "web1")
    if complaint == "no copy of them":
        next(shared.salt.pki_dir.glob("ec2xacct/copies/*")).write_text("[]")
    spoil(shared)

    compiled = pillar(shared, cache_ttl=0)
    assert ("ec2xacct" in compiled, "_errors" in compiled) == (False, True)
    assert complaint in caplog.text
    assert complaint in str(applying.apply(shared, exits=1, names="web2"))
    assert shared.writes() == []


def test_a_bucket_in_another_account_is_used_only_if_that_is_stated(shared):
    setting = masters.SETTING | {"provider": "stage", "account_id": DEV}
    shared.provider("stage", enabled=False)
    shared.salt.configure("cloud", ec2_records=setting)
    shared.aws.clear_trail()

    masters.sync(shared)

    assert {call.account for call in shared.aws.calls(service="s3")} == {STAGE}


def test_a_cluster_without_shared_storage_needs_the_bucket(fleet):
    fleet.salt.configure(
        "master",
        cluster_id="shop",
        cluster_pki_dir=str(fleet.salt.pki_dir),
        cluster_isolated_filesystem=True,
    )

    assert "Set ec2_records" in str(applying.apply(fleet, exits=1))
    masters.share(fleet)
    applying.apply(fleet)


@pytest.mark.parametrize(
    ("how", "code"),
    [("drop", None), ("500-after", None), ("refuse", sandbox_s3.RACE), ("throttle", None)],
)
def test_a_lost_reply_or_a_race_is_not_a_conflict(shared, how, code):
    store, one = store_of(shared), record()

    def once(action):
        shared.aws.fail(f"s3:{action}", how, code=code, times=1)

    once("PutObject")
    with store.hold(["web1"]):
        for _ in range(2):
            once("PutObject")
            store.write(one)
        assert store_of(shared).find("web1")[0].revision == one.revision
        once("DeleteObject")
        store.delete(one)
        once("DeleteObject")

    assert masters.objects(shared, "holds") == []
    assert masters.objects(shared, "records") == ["prod/records/mark"]


def test_a_change_under_way_outlasts_a_brief_outage_and_stops_at_a_long_one(shared):
    master, instance_id = safety.master_of(shared), shared.aws.add_instance(PROD, "web1")
    account = master.config.providers["prod"].account()

    with master.records.hold(["web1"]):
        shared.aws.fail("s3:*", "500", times=7)
        account.call("ec2", "StopInstances", InstanceIds=[instance_id])
        shared.aws.fail("s3:*", "500")
        with pytest.raises(Failure, match="cannot be renewed"):
            account.call("ec2", "TerminateInstances", InstanceIds=[instance_id])

    assert [call.action for call in shared.writes()] == ["StopInstances"]


def test_a_denial_for_a_missing_object_does_not_stop_a_hold(shared):
    shared.aws.fail("s3:GetObject", times=1)

    with store_of(shared).hold(["web1"]):
        assert len(masters.objects(shared, "holds")) == 1


def test_a_holder_renews_its_hold_while_it_waits(shared, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWAL", 0.05)
    store = store_of(shared)

    with store.hold(["web1"]):
        masters.lapse(shared)
        wait_until(lambda: store.is_held("web1"), "a renewal")

    assert masters.objects(shared, "holds") == []


def test_a_master_that_lost_its_hold_changes_nothing_more(shared):
    master = safety.master_of(shared)
    account = master.config.providers["prod"].account()
    instance_id = shared.aws.add_instance(PROD, "web1")

    with master.records.hold(["web1"]):
        with (
            pytest.raises(Failure, match="has held the name web1"),
            store_of(shared).hold(["web1"]),
        ):
            pass
        masters.lapse(shared)
        with store_of(shared).hold(["web1"]):
            pass
        account.call("ec2", "DescribeInstances")
        with pytest.raises(Failure, match="lost its hold on web1"):
            account.call("ec2", "TerminateInstances", InstanceIds=[instance_id])
        with pytest.raises(Failure, match="lost its hold on web1"):
            master.records.write(record())

    assert (shared.writes(), safety.records(shared)) == ([], {})


def test_a_damaged_record_that_tells_nothing_may_be_that_of_any_unknown_host(shared):
    store_of(shared).write(sound := record())
    masters.s3(shared).put_object(Bucket=masters.BUCKET, Key="prod/records/h-1.json", Body=b"?")

    assert store_of(shared).find("web1") == [sound]
    with pytest.raises(Damaged, match="forget h-1"):
        store_of(shared).find("web2")
    assert masters.run(shared, ec2xacct_upkeep.forget, "h-1")["retcode"] == 0
    assert store_of(shared).find("web2") == []


def test_a_copy_that_cannot_be_written_stops_nothing(shared, caplog):
    copies = store_of(shared).local.folder / bucket_store.COPIES
    copies.rename(copies.with_name("aside"))
    copies.write_text("not a folder")

    store_of(shared).write(one := record())

    assert store_of(shared).find("web1") == [one]
    assert "not kept up to date" in caplog.text


def test_policy_prints_the_access_that_the_store_uses_and_no_more(shared):
    document = masters.run(shared, onboarding.policy, document="records")["document"]
    masters.run(shared, onboarding.preflight, provider="prod")

    objects, listing, _ = document["Statement"]
    allowed = {action for statement in document["Statement"] for action in statement["Action"]}
    assert allowed == {f"s3:{action}" for action in masters.s3_calls(shared)}
    folders = ["prod/holds/*", "prod/records/*"]
    assert objects["Resource"] == [f"arn:aws:s3:::shop-salt/{folder}" for folder in folders]
    assert listing["Condition"] == {"StringLike": {"s3:prefix": folders}}
    assert "s3:" not in str(masters.run(shared, onboarding.policy, document="role"))


def store_checks(fleet):
    rows = masters.run(fleet, onboarding.preflight, provider="prod")["checks"]
    return {
        r["check"]: r["result"] for r in rows if r["provider"] is None and r["check"] != "driver"
    }


def test_preflight_warns_of_a_bucket_without_versions(shared):
    assert store_checks(shared) == {"records": "pass", "conditions": "pass", "versioning": "warn"}

    status = {"Status": "Enabled"}
    masters.s3(shared).put_bucket_versioning(Bucket=masters.BUCKET, VersioningConfiguration=status)
    assert set(store_checks(shared).values()) == {"pass"}
    assert masters.objects(shared, "holds") == []


@pytest.mark.parametrize(
    ("method", "header"), [("PUT", "if-none-match"), ("PUT", "if-match"), ("DELETE", "if-match")]
)
def test_preflight_fails_a_bucket_that_ignores_a_condition(shared, monkeypatch, method, header):
    answer = sandbox_s3.answer

    def careless(request, world):
        if request.method == method:
            request.headers.pop(header, None)
        return answer(request, world)

    monkeypatch.setattr(sandbox_s3, "answer", careless)

    assert store_checks(shared)["conditions"] == "fail"
    assert masters.objects(shared, "holds") == []


def test_in_an_outage_a_key_that_is_newer_than_the_copy_gets_an_error_and_not_silence(shared):
    with masters.another(shared, "second") as second:
        later = targeting.deployed(second, "prod", "web2")
    safety.master_of(shared).keys.accept("web2", f"key of {later}")  # As a cluster's peer does.
    shared.aws.fail("s3:*")

    assert "_errors" in pillar(shared, "web2")
    assert "_errors" not in pillar(shared, "laptop")
