"""What a minion sends, against Salt's own pillar compiler."""

import pytest

from saltext_ec2xacct.pillar import _compiler
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.targeting import compile_pillar
from tests.support.targeting import deployed
from tests.unit.manual.test_examples import blocks

PASSES_ON = """
def ext_pillar(minion_id, pillar, given, extra_minion_data=None):
    return given or extra_minion_data
"""


def forged():
    claim = {"account_id": PROD, "tags": {"role": "db"}}
    return {"ec2xacct": claim, b"ec2xacct": claim, "ec2xacct:account_id": PROD, "own": "kept"}


@pytest.fixture
def web1(fleet):
    """A host in dev, and the manual's top file."""
    top = next(block for block in blocks("targeting.md", "yaml") if block.startswith("base:"))
    fleet.salt.write("../pillar/top.sls", top)
    for name in ("prod", "prod_db", "prod_workers"):
        fleet.salt.write(f"../pillar/{name}.sls", {name: "secret"})
    return {
        "account_id": DEV,
        "region": "us-east-1",
        "instance_id": deployed(fleet, "dev", "web1"),
        "provider": "dev",
        "profile": "dev-web",
        "tags": {"Name": "web1"},
        "matched_by": "key",
    }


def test_the_manuals_top_file_goes_by_account_and_tag(fleet, web1):
    tags = {"role": "db", "on": "yes", "cost": "007", "note": "{{ 1 + 1 }}: [é]", "empty": ""}
    deployed(fleet, "prod", "db1", tags)

    pillar = compile_pillar(fleet, "db1")

    assert pillar.keys() == {"ec2xacct", "prod", "prod_db"}
    assert pillar["ec2xacct"]["tags"] == {"Name": "db1", **tags}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pillar_source_merging_strategy": "overwrite", "minion_data_cache": False},
        {"pillar_source_merging_strategy": "aggregate"},
    ],
    ids=str,
)
def test_an_override_loses_our_key_and_keeps_the_rest(fleet, web1, options):
    assert compile_pillar(fleet, "web1", forged(), **options) == {"ec2xacct": web1, "own": "kept"}


def test_a_stranger_keeps_nothing_under_our_key(fleet, web1):
    assert compile_pillar(fleet, "other", forged(), pillar=forged()) == {"own": "kept"}


def test_the_manuals_top_file_matches_a_tag_with_colons(fleet, web1):
    deployed(fleet, "prod", "w1")
    (instance,) = [one for one in fleet.aws.instances() if one.name == "w1"]
    store = fleet.aws._job(PROD, "us-east-1").store
    store.create_tags([instance.id], {"aws:autoscaling:groupName": "workers"})

    assert compile_pillar(fleet, "w1").keys() == {"ec2xacct", "prod", "prod_workers"}


def test_without_ext_pillar_first_a_claim_wins_no_secret_and_the_error_says_why(fleet, web1):
    pillar = compile_pillar(fleet, "web1", forged(), ext_pillar_first=False, pillar=forged())

    assert pillar.keys() == {"own", "_errors"}
    assert "Set ext_pillar_first: True" in pillar["_errors"][0]


def test_a_failure_removes_the_override_and_tells_only_the_master_why(fleet, web1, caplog):
    fleet.aws.fail("DescribeInstances")

    pillar = compile_pillar(fleet, "web1", forged())

    assert pillar.keys() == {"own", "_errors"}
    assert "Its log has the reason" in pillar["_errors"][0]
    assert DEV not in pillar["_errors"][0]
    assert DEV in caplog.text


def test_a_later_source_cannot_pass_on_what_the_minion_sent(fleet, web1):
    options = {
        "pillar_dirs": [str(fleet.salt.write("site/passes_on.py", PASSES_ON).parent)],
        "on_demand_ext_pillar": ["passes_on"],
        "ext_pillar": [{"ec2xacct": None}, {"passes_on": None}],
    }

    pillar = compile_pillar(fleet, "web1", ext={"passes_on": [forged()]}, extra=forged(), **options)

    assert pillar == {"ec2xacct": web1, "own": "kept"}
    assert len(options["ext_pillar"]) == 2


def test_a_minion_cannot_turn_on_matching_by_name(fleet):
    fleet.aws.add_instance(PROD, "db1")
    asked = {"ec2xacct": {"match_by_name": True}}

    pillar = compile_pillar(fleet, "db1", ext=asked, on_demand_ext_pillar=["ec2xacct"])

    assert pillar.keys() == {"_errors"}
    assert fleet.aws.calls() == []


def test_a_salt_whose_compiler_is_not_found_gives_an_error_and_no_secret(fleet, web1, monkeypatch):
    monkeypatch.setattr(_compiler, "_caller", lambda: None)

    pillar = compile_pillar(fleet, "web1", forged())

    assert pillar.keys() & {"prod", "prod_db", "_errors"} == {"_errors"}
