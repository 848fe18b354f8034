"""ec2xacct.inventory, in process against the sandbox."""

from unittest import mock

import pytest

from saltext_ec2xacct.output import ec2xacct as outputter
from saltext_ec2xacct.runners import ec2xacct
from tests.support import upkeep
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE


def run(salt, *args, **kwargs):
    opts = {"conf_file": str(salt.config_dir / "master")}
    with mock.patch.multiple(ec2xacct, __opts__=opts, __context__={}, create=True):
        return ec2xacct.inventory(*args, **kwargs)


def names(report):
    assert report["retcode"] == 0, report
    return sorted(row["name"] for row in report["instances"])


@pytest.fixture
def stocked(fleet):
    fleet.provider("prod", locations=["eu-west-1"])
    fleet.aws.add_instance(DEV, "web1", tags={"team": "shop", "note": "a*"})
    fleet.aws.add_instance(STAGE, "web2", state="stopped", tags={"team": "ops", "note": "ab"})
    fleet.aws.add_instance(PROD, "db1", "eu-west-1")
    return fleet


def test_lists_every_account_and_region_as_its_role(stocked):
    report = run(stocked.salt)

    rows = [(r["provider"], r["account_id"], r["region"], r["name"]) for r in report["instances"]]
    assert rows == [
        ("dev", DEV, "us-east-1", "web1"),
        ("prod", PROD, "eu-west-1", "db1"),
        ("stage", STAGE, "us-east-1", "web2"),
    ]
    assert (report["retcode"], report["failures"], report["namesakes"]) == (0, [], {})
    assert stocked.accounts_called() == {DEV, STAGE, PROD}
    assert len(stocked.aws.calls("AssumeRole")) == 3


@pytest.mark.parametrize(
    ("filters", "expected", "sent"),
    [
        ({"state": "stopped"}, ["web2"], "instance-state-name"),
        ({"name": "web*"}, ["web1", "web2"], "tag:Name"),
        ({"name": ["db?", "web2"]}, ["db1", "web2"], "tag:Name"),
        ({"name": "db1, web2"}, ["db1", "web2"], "db1, web2"),
        ({"tag": "team=ops,note=ab"}, ["web2"], "tag:note"),
        ({"tag": "note,team=shop"}, ["web1"], "tag-key"),
        ({"tag": "team=shop,ops"}, [], "shop,ops"),
        ({"tag": "team"}, ["web1", "web2"], "tag-key"),
        ({"tag": "team=shop"}, ["web1"], "tag:team"),
        ({"tag": "note=a*"}, ["web1"], "tag:note"),
        ({"tag": {"team": "ops", "note": "ab"}, "name": "w*"}, ["web2"], "tag:team"),
    ],
)
def test_filters_are_sent_to_the_server(stocked, filters, expected, sent):
    assert names(run(stocked.salt, **filters)) == expected
    assert all(sent in call.params.values() for call in stocked.aws.calls("DescribeInstances"))


def test_a_name_may_be_an_instance_id(stocked):
    nameless = stocked.aws.add_instance(DEV, None)

    assert names(run(stocked.salt, name=[nameless, "db1"])) == ["db1", nameless]


@pytest.mark.parametrize(
    "filters", [{"provider": "st*"}, {"provider": "stage:ec2"}, {"account": int(STAGE)}]
)
def test_other_accounts_are_not_even_assumed(stocked, filters):
    assert names(run(stocked.salt, **filters)) == ["web2"]
    assert [STAGE in call.params["RoleArn"] for call in stocked.aws.calls("AssumeRole")] == [True]


def test_account_finds_a_provider_with_no_role_and_a_leading_zero(stocked):
    keys = stocked.aws.add_user("012345678901")
    stocked.provider("plain", id=keys.id, key=keys.key)
    stocked.aws.add_instance("012345678901", "old")

    assert names(run(stocked.salt, account=12345678901)) == ["old"]
    assert stocked.accounts_called() == {"012345678901"}


def test_region_is_the_only_one_searched(stocked):
    assert names(run(stocked.salt, region="eu-west-1")) == ["db1"]
    assert {call.region for call in stocked.aws.calls(service="ec2")} == {"eu-west-1"}


def test_flags_live_namesakes_but_not_twin_providers(fleet):
    fleet.provider("dev-again", role_arn=fleet.providers["dev"]["role_arn"])
    both = sorted(fleet.aws.add_instance(account, "web") for account in (DEV, PROD))
    fleet.aws.add_instance(DEV, "db")
    fleet.aws.add_instance(STAGE, "db", state="terminated")

    report = run(fleet.salt)

    assert report["namesakes"] == {"web": both}
    assert sorted(row["id"] for row in report["instances"] if row["namesake"]) == both
    assert names(report) == ["db", "db", "web", "web"]


def test_follows_empty_pages(stocked):
    stocked.aws.habits.page_size, stocked.aws.habits.empty_pages = 1, True
    stocked.aws.add_instance(DEV, "web3")

    assert names(run(stocked.salt, provider="dev")) == ["web1", "web3"]


def test_an_ec2_listing_that_repeats_a_page_fails(fleet, lost_tokens):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.habits.empty_pages = True

    report = run(fleet.salt, provider="dev")

    assert report["retcode"] != 0
    assert "repeats a page" in str(report)
    assert len(fleet.aws.calls("DescribeInstances")) == 2


def test_failures_stand_beside_the_other_results(stocked):
    stocked.aws.add_role(STAGE, trusts=[])
    stocked.provider("typo", role_arn="salt")

    report = run(stocked.salt)

    assert report["retcode"] == 1
    assert [row["name"] for row in report["instances"]] == ["web1", "db1"]
    failures = {one["provider"]: one for one in report["failures"]}
    assert (failures["stage"]["account_id"], failures["stage"]["code"]) == (STAGE, "AccessDenied")
    assert "is not a role's ARN" in failures["typo"]["reason"]
    shown = outputter.output(report)
    assert f"FAILED: stage, {STAGE}, us-east-1" in shown
    assert "The list is incomplete: 2 failures." in shown


def test_a_file_that_salt_skips_is_a_failure_and_is_not_quoted(stocked):
    stocked.salt.write("cloud.providers.d/broken.conf", "lost:\n  key: hunter2: [\n")

    report = run(stocked.salt)

    assert (report["retcode"], len(report["instances"])) == (1, 3)
    assert "broken.conf" in report["failures"][0]["reason"]
    assert "hunter2" not in str(report)


def test_a_disabled_provider_is_passed_over_unless_named(stocked):
    stocked.provider("prod", enabled=False)

    assert names(run(stocked.salt)) == ["web1", "web2"]
    assert "enabled: False" in run(stocked.salt, provider="prod")["failures"][0]["reason"]
    assert PROD not in stocked.accounts_called()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"provider": "prd"}, "Did you mean prod?"),
        ({"provider": ""}, "provider is empty"),
        ({"provider": ","}, "provider is empty"),
        ({"account": "444444444444"}, "reaches 444444444444"),
        ({"account": "prod"}, "not a 12-digit account id"),
        ({"region": "us-east-1a"}, "is a zone"),
        ({"state": "up"}, "state must be one of: pending"),
        ({"name": True}, "Put it in quotes"),
        ({"tag": "=x"}, "KEY=VALUE"),
        ({"regions": "eu-west-1"}, "Write region."),
    ],
)
def test_bad_arguments_are_refused_before_any_listing(fleet, arguments, said):
    report = run(fleet.salt, **arguments)

    assert report["retcode"] == 1
    assert said in report["error"]
    assert not fleet.accounts_called()


def test_no_provider_at_all_is_an_error(salt_sandbox):
    assert "No ec2 provider is configured" in run(salt_sandbox)["error"]


def test_a_name_cannot_drive_the_terminal(fleet):
    fleet.aws.add_instance(DEV, "é\n\x9b2Jweb")

    assert outputter.output(run(fleet.salt)).splitlines()[1].startswith("é\\n\\x9b2Jweb  i-")


def test_progress_shows_only_on_a_terminal(fleet, capsys):
    run(fleet.salt)
    assert "Listed" not in capsys.readouterr().err

    with mock.patch("sys.stderr.isatty", return_value=True):
        run(fleet.salt)
    assert "\rListed: 2 of 3" in capsys.readouterr().err


def test_ec2_concurrency_bounds_the_calls_in_flight(fleet):
    fleet.salt.configure("cloud", ec2_concurrency=1)
    fleet.aws.habits.latency = 0.05

    run(fleet.salt)

    assert [call.action for call in fleet.aws.calls()] == ["AssumeRole", "DescribeInstances"] * 3


def test_rows_have_tags_the_profile_and_the_key(fleet):
    upkeep.end(fleet, earlier := upkeep.create(fleet, "web1"))
    later = upkeep.create(fleet, "web1")
    fleet.aws.client("ec2", PROD).create_tags(
        Resources=[later], Tags=[{"Key": "Name", "Value": "renamed"}, {"Key": "v", "Value": "1.10"}]
    )
    fleet.provider("dev", minion={"append_domain": "example.com"})
    old, rejected = (fleet.aws.add_instance(DEV, name) for name in ("old", "bad"))
    member = fleet.aws.add_instance(DEV, None, tags={"saltext-ec2xacct:profile": "dev-web"})
    for path in ("minions/old.example.com", "minions_rejected/bad.example.com"):
        (fleet.salt.pki_dir / path).write_text("a key")
    (fleet.salt.pki_dir / "minions_pre" / f"dev-web-{member}").write_text("a key")

    rows = {row["id"]: row for row in run(fleet.salt)["instances"]}

    assert {key: (row["profile"], row["key"], row["minion_id"]) for key, row in rows.items()} == {
        earlier: ("prod-web", "none", None),
        later: ("prod-web", "accepted", "web1"),
        old: (None, "accepted", "old.example.com"),
        rejected: (None, "rejected", "bad.example.com"),
        member: ("dev-web", "pending", f"dev-web-{member}"),
    }
    assert rows[later]["tags"] == {"Name": "renamed", "v": "1.10"}


def test_records_that_cannot_be_read_cost_only_the_masters_columns(stocked):
    (stocked.salt.pki_dir / "ec2xacct").write_text("not a folder")

    report = run(stocked.salt)

    assert [row["key"] for row in report["instances"]] == [None] * 3
    assert "Profiles and minion keys are not known" in report["warnings"][0]
