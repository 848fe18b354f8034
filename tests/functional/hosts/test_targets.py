"""Never the wrong instance."""

import re
import shlex
import time

import pytest
import salt.cloud
import salt.utils.context
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.safety import ids

NAMESAKES = {
    "accounts": [(DEV, "us-east-1"), (PROD, "us-east-1")],
    "regions": [(PROD, "us-east-1"), (PROD, "eu-west-1")],
    "twice": [(PROD, "us-east-1"), (PROD, "us-east-1")],
}


@pytest.mark.parametrize("places", NAMESAKES.values(), ids=NAMESAKES)
def test_a_name_that_is_live_twice_is_never_guessed(fleet, places):
    fleet.provider("prod", locations=["eu-west-1"])
    first = fleet.aws.add_instance(places[0][0], "web1", places[0][1])
    second = fleet.aws.add_instance(places[1][0], "web1", places[1][1], state="stopped")
    fleet.aws.add_instance(STAGE, "db1")
    names = ["db1", "web1"]

    for command in (lambda c: c.destroy(names), lambda c: c.action("stop", names=names)):
        with pytest.raises(SaltCloudSystemExit) as refusal:
            command(fleet.client())
        for instance_id, (account, region) in zip((first, second), places, strict=True):
            assert f"{instance_id} (account {account}, {region}" in str(refusal.value)
    assert fleet.writes() == []


@pytest.mark.parametrize(
    ("command", "call"), [(["-d"], "TerminateInstances"), (["-a", "stop"], "StopInstances")]
)
def test_the_command_that_a_refusal_shows_picks_that_instance(fleet, command, call):
    fleet.provider("prod", locations=["eu-west-1"])
    fleet.aws.add_instance(DEV, "web1")
    wanted = fleet.aws.add_instance(PROD, "web1", "eu-west-1")

    refusal = fleet.cloud(*command, "web1", exits=1).output
    assert fleet.writes() == []
    fleet.cloud(*shlex.split(re.search(f"{wanted} .*: salt-cloud (.*)", refusal)[1]))

    (sent,) = fleet.aws.calls(call)
    assert (sent.account, sent.region, sent.params["InstanceId.1"]) == (PROD, "eu-west-1", wanted)


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("-d -m MAP", "TerminateInstances"),
        ("-a stop -m MAP", "StopInstances"),
        ("-d -p prod-web web1", "TerminateInstances"),
        ("-f destroy prod name=web1", "TerminateInstances"),
    ],
)
def test_a_command_that_names_a_provider_touches_no_other(fleet, command, call):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_instance(DEV, "web2")
    wanted = fleet.aws.add_instance(PROD, "web1")
    path = fleet.map({"prod-web": ["web1", "web2"]})

    fleet.cloud(*(path if word == "MAP" else word for word in command.split()))

    assert [sent.params["InstanceId.1"] for sent in fleet.aws.calls(call)] == [wanted]
    assert {sent.account for sent in fleet.writes()} == {PROD}


def test_a_map_with_an_undefined_profile_destroys_nothing_else(fleet):
    """Core takes each letter of its own error message for a name to destroy."""
    fleet.aws.add_instance(DEV, "a")

    result = fleet.cloud("-d", "-m", fleet.map({"prod-wbe": ["web1"]}), exits=1)

    assert fleet.live() == [(DEV, "a")]
    assert "prod-wbe" in result.output


def test_thirty_namesakes_are_all_listed_and_hinder_only_their_own_name(fleet):
    aws = fleet.aws
    aws.add_instance(PROD, "worker", state="terminated")
    oldest = aws.add_instance(PROD, "worker")
    time.sleep(1.1)  # EC2 gives launch times to the second.
    others = [aws.add_instance(PROD, "worker") for _ in range(29)]
    aws.add_instance(PROD, "db1")

    listed = fleet.client().query()["prod"]["ec2"]
    assert listed["worker"]["id"] == oldest
    assert [listed[one]["id"] for one in others] == others

    with pytest.raises(SaltCloudSystemExit, match="30 live instances"):
        fleet.client().destroy(["worker"])
    fleet.client().profile("prod-web", ["web1"])
    fleet.client().destroy(["db1", "web1", others[0]])
    assert ids(fleet) == {oldest, *others[1:]}


def test_a_terminated_instance_neither_blocks_its_name_nor_hides_a_live_one(fleet):
    fleet.aws.add_instance(DEV, "web1", state="terminated")
    fleet.aws.add_instance(PROD, "web1", state="terminated")

    made = fleet.client().profile("prod-web", ["web1"])["web1"]["id"]
    fleet.aws.add_instance(PROD, "web1", state="terminated")

    assert fleet.client().query()["prod"]["ec2"]["web1"]["id"] == made
    assert fleet.client().destroy(["web1"])["prod"]["ec2"]["web1"]["instanceId"] == made
    assert fleet.live() == []


def test_two_providers_on_one_account_and_region_count_as_one(fleet):
    keys = fleet.aws.add_user(PROD)
    fleet.provider("twin", id=keys.id, key=keys.key)
    fleet.aws.add_instance(PROD, "web1")

    assert list(fleet.client().query()) == ["prod"]
    fleet.cloud("-d", "web1")

    assert len(fleet.aws.calls("TerminateInstances")) == 1
    assert fleet.live() == []


def test_an_instance_that_took_the_name_after_the_plan_is_left_alone(fleet):
    aws, ec2 = fleet.aws, fleet.aws.client("ec2", PROD)
    planned = aws.add_instance(PROD, "web1")

    def swap():
        ec2.create_tags(Resources=[planned], Tags=[{"Key": "Name", "Value": "db1"}])
        aws.add_instance(PROD, "web1")

    aws.after("DescribeInstances", swap).account = PROD
    with pytest.raises(SaltCloudSystemExit, match="renamed to db1"):
        fleet.client().destroy(["web1"])

    assert fleet.live() == [(PROD, "db1"), (PROD, "web1")]


def create_by(route, fleet):
    client = fleet.client()
    if route == "profile":
        return client.profile("prod-web", ["web1"])
    if route == "map":
        return client.map_run(map_data={"prod-web": ["web1"]}, deploy=False)
    return client.create("prod", ["web1"], image=fleet.aws.image, size="t3.micro", deploy=False)


@pytest.mark.parametrize("route", ["profile", "map", "create"])
def test_a_name_that_is_live_in_another_account_is_taken_unless_told_otherwise(fleet, route):
    def attempt():
        try:
            create_by(route, fleet)
        except SaltCloudSystemExit as refusal:
            assert "already exists" in str(refusal)

    fleet.aws.add_instance(DEV, "web1", state="stopped")
    attempt()
    assert fleet.writes() == []

    fleet.salt.configure("cloud", unique_names=False)
    attempt()
    attempt()
    assert fleet.live() == [(DEV, "web1"), (PROD, "web1")]


def test_a_caller_that_skips_the_planning_is_checked_all_the_same(fleet):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_instance(STAGE, "web1")
    core = salt.cloud.Cloud({**fleet.client().opts, "parallel": False})

    with pytest.raises(SaltCloudSystemExit, match="already exists"):
        core.create({**core.opts["profiles"]["prod-web"], "name": "web1", "driver": "ec2"})
    destroy = core.clouds["ec2.destroy"]
    with (
        salt.utils.context.func_globals_inject(destroy, __active_provider_name__="dev:ec2"),
        pytest.raises(SaltCloudSystemExit, match="2 live instances"),
    ):
        destroy("web1")

    assert fleet.writes() == []


def test_moving_the_region_does_not_hide_a_namesake_in_the_usual_one(fleet):
    fleet.aws.add_instance(DEV, "web1")

    fleet.client().profile("prod-web", ["web1"], location="eu-west-1")

    assert fleet.writes() == []


@pytest.mark.parametrize("key", ["role_arn", "id", "key", "token", "external_id"])
def test_an_identity_outside_the_provider_is_refused(fleet, key):
    shaped = {"id": "AKIASOMEONEELSES", "key": "k" * 40, "token": "t" * 100}
    value = (shaped | {"role_arn": fleet.providers["dev"]["role_arn"]}).get(key, "someone-elses")
    hosts = {"stage-web": ["db1"], "prod-web": [{"web1": {key: value}}]}
    with pytest.raises(SaltCloudSystemExit, match=f"{key} differs"):
        fleet.client().map_run(map_data=hosts, deploy=False)

    fleet.profile("prod-web", **{key: value})
    with pytest.raises(SaltCloudSystemExit, match=f"{key} differs") as refusal:
        fleet.client().profile("prod-web", ["web1"])

    assert key == "role_arn" or value not in str(refusal.value)
    assert fleet.writes() == []


def test_a_profile_may_repeat_its_providers_role(fleet):
    fleet.profile("prod-web", role_arn=fleet.providers["prod"]["role_arn"])

    fleet.client().profile("prod-web", ["web1"])

    assert fleet.live() == [(PROD, "web1")]


def test_an_alias_named_ec2_lends_nothing(fleet):
    lent = {"location": "eu-west-1", "tag": {"from": "ec2"}, "userdata": "echo lent"}
    fleet.provider("ec2", role_arn=fleet.providers["dev"]["role_arn"], **lent)
    fleet.provider("home")
    fleet.profile("home-web", provider="home")

    fleet.client().profile("home-web", ["web1"])

    (made,) = fleet.aws.instances()
    assert (made.account, made.region) == (fleet.aws.master_account, "us-east-1")
    assert made.tags == {"Name": "web1"}
    assert "UserData" not in fleet.aws.calls("RunInstances")[0].params
