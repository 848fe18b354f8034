"""An account that does not answer is not an empty one."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.safety import apply_states
from tests.support.safety import skip_pauses


def test_a_query_lists_who_answers_and_names_who_does_not(fleet):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_role(STAGE, trusts=[])
    fleet.aws.fail("DescribeInstances", account=PROD, code="OptInRequired")

    result = fleet.cloud("-Q", exits=1)

    assert list(result.json) == ["dev"]
    stage, prod = (line for line in result.stderr.splitlines() if line.startswith("[ERROR"))
    assert all(part in stage for part in ("'stage'", STAGE, "AccessDenied"))
    assert all(part in prod for part in ("'prod'", PROD, "OptInRequired"))


def test_every_page_is_followed_even_after_an_empty_one(fleet):
    fleet.aws.habits.page_size, fleet.aws.habits.empty_pages = 2, True
    names = [f"web{number}" for number in range(5)]
    for name in names:
        fleet.aws.add_instance(PROD, name)

    assert sorted(fleet.client().query()["prod"]["ec2"]) == names
    fleet.client().profile("dev-web", names)
    assert fleet.writes() == []


def test_a_listing_that_breaks_off_is_not_taken_for_whole(fleet):
    fleet.aws.habits.page_size = 1
    fleet.aws.add_instance(PROD, "web1")
    fleet.aws.add_instance(PROD, "web1")
    fleet.aws.fail("DescribeInstances", account=PROD, skip=1)

    with pytest.raises(SaltCloudSystemExit, match="could not be listed"):
        fleet.client().destroy(["web1"])

    assert fleet.writes() == []


@pytest.mark.parametrize("how", ["refuse", "500", "unreachable"])
def test_nothing_is_created_or_destroyed_in_a_provider_with_a_silent_region(
    fleet, monkeypatch, how
):
    skip_pauses(monkeypatch)
    fleet.provider("prod", locations=["eu-west-1"], deploy=False)
    fleet.aws.add_instance(PROD, "old")
    fleet.aws.fail("DescribeInstances", how, PROD, "eu-west-1")

    for command in (
        lambda client: client.profile("prod-web", ["web1"]),
        lambda client: client.map_run(map_data={"dev-web": ["web2"], "prod-web": ["web1"]}),
        lambda client: client.create("prod", ["web1"], image=fleet.aws.image, size="t3.micro"),
        lambda client: client.action("destroy", provider="prod", kwargs={"name": "old"}),
    ):
        with pytest.raises(SaltCloudSystemExit, match=r"'prod' .*eu-west-1.* could not be listed"):
            command(fleet.client())
    assert fleet.writes() == []


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("-d web1", "salt-cloud -f destroy PROVIDER name=web1"),
        ("-a stop web1", "salt-cloud -f stop PROVIDER name=web1"),
        ("-d -m MAP", "Nothing was done."),
    ],
    ids=["destroy", "action", "map"],
)
def test_a_change_stops_for_a_provider_that_could_hold_the_name(fleet, command, advice):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_role(PROD, trusts=[])
    path = fleet.map({"dev-web": ["web1"], "prod-web": ["web2"]})

    result = fleet.cloud(*(path if word == "MAP" else word for word in command.split()), exits=1)

    assert "'prod'" in result.output
    assert advice in result.output
    assert fleet.writes() == []


def test_a_read_goes_on_beside_a_silent_provider_but_never_says_not_found(fleet):
    found = fleet.aws.add_instance(DEV, "web1")
    fleet.aws.fail("DescribeInstances", account=PROD)

    shown = fleet.client().action("show_instance", names=["web1"])
    assert shown["dev"]["ec2"]["web1"]["id"] == found
    with pytest.raises(SaltCloudSystemExit, match="web2 could be there"):
        fleet.client().action("show_instance", names=["web2"])


@pytest.mark.parametrize("command", ["-p dev-web web1", "-m MAP"])
def test_a_dead_account_only_draws_a_warning_from_a_create_elsewhere(fleet, command):
    fleet.aws.add_role(PROD, trusts=[])
    path = fleet.map({"dev-web": ["web1"]})

    result = fleet.cloud(*(path if word == "MAP" else word for word in command.split()))

    assert "[WARNING ] Provider 'prod'" in result.stderr
    assert "[ERROR" not in result.stderr
    assert fleet.live() == [(DEV, "web1")]


def test_states_beside_a_dead_account(fleet):
    fleet.aws.add_instance(DEV, "old")
    fleet.aws.add_role(PROD, trusts=[])
    host = {"image": fleet.aws.image, "size": "t3.micro", "deploy": False}

    results = apply_states(
        fleet,
        old=("absent", {}),
        unseen=("absent", {}),
        web1=("present", {"cloud_provider": "dev", **host}),
        web2=("present", {"cloud_provider": "prod", **host}),
    )

    assert [name for name in results if results[name]["result"]] == ["web1"]
    assert "enabled: False" in results["old"]["comment"]
    assert fleet.live() == [(DEV, "old"), (DEV, "web1")]


def test_a_disabled_provider_is_never_called(fleet):
    fleet.provider("prod", enabled=False)
    fleet.salt.configure("cloud", enable_hard_maps=True, hard_map_everything=True)
    fleet.aws.add_instance(PROD, "web1")
    hosts = {"dev-web": ["web1"], "prod-web": ["web2"]}

    fleet.client().map_run(map_data=hosts, hard=True, deploy=False)
    assert list(fleet.client().query()) == ["dev"]
    fleet.client().action("stop", names=["web1"])
    fleet.client().destroy(["web1"])
    with pytest.raises(SaltCloudSystemExit, match="enabled: False"):
        fleet.client().profile("prod-web", ["web2"])
    with pytest.raises(SaltCloudSystemExit, match="enabled: False"):
        fleet.client().action("destroy", provider="prod", kwargs={"name": "web1"})
    assert "ERROR" not in fleet.cloud("--list-locations", "all").output

    assert fleet.live() == [(PROD, "web1")]
    assert not [call for call in fleet.aws.calls() if PROD in str(call)]
