"""What --hard destroys, and what it spares."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.other_driver import Rack
from tests.support.safety import accept
from tests.support.safety import ids


@pytest.fixture(autouse=True)
def hard_maps_enabled(fleet):
    fleet.salt.configure("cloud", enable_hard_maps=True)


def run_hard(fleet, hosts):
    return fleet.client().map_run(map_data=hosts, hard=True, deploy=False)


@pytest.mark.parametrize("parallel", [[], ["-P"]], ids=["serial", "parallel"])
def test_only_our_own_strays_in_the_maps_providers_are_destroyed(fleet, parallel):
    aws = fleet.aws
    fleet.client().profile("prod-web", ["ours", "prod", "ec2"])
    fleet.client().profile("dev-web", ["elsewhere"])
    aws.add_instance(PROD, "minion")
    accept(fleet, "minion")
    foreign = [aws.add_instance(PROD, "database"), aws.add_instance(PROD, None)]

    # Core asks to destroy a stray's alias and driver too, as if they were names.
    path = fleet.map({"prod-web": ["prod", "ec2", "new"]})
    result = fleet.cloud(*parallel, "--hard", "-m", path)

    kept = ["", "database", "ec2", "new", "prod"]
    assert fleet.live() == [(DEV, "elsewhere"), *((PROD, name) for name in kept)]
    spared = [line for line in result.output.splitlines() if "--hard spares" in line]
    assert [sum(one in line for line in spared) for one in foreign] == [1, 1]
    assert fleet.salt.accepted_keys() == []


def test_hard_map_everything_reaches_every_account_and_still_keeps_mapped_hosts(fleet):
    fleet.salt.configure("cloud", hard_map_everything=True)
    mapped = {fleet.aws.add_instance(PROD, "web1"), fleet.aws.add_instance(STAGE, "web2")}
    for account, name in ((DEV, "twice"), (DEV, "twice"), (PROD, None), (STAGE, "database")):
        fleet.aws.add_instance(account, name)

    run_hard(fleet, {"prod-web": ["web1", "web2"]})

    assert ids(fleet) == mapped


def test_a_mapped_host_is_kept_under_a_twin_provider_or_a_misspelt_profile(fleet):
    fleet.provider("twin", role_arn=fleet.providers["prod"]["role_arn"])
    fleet.profile("twin-web", provider="twin")
    fleet.client().profile("prod-web", ["web1", "web2", "web3", "stray"])

    run_hard(fleet, {"twin-web": ["web1"], "prod-web": ["web2"], "prod-wbe": ["web3"]})

    assert fleet.live() == [(PROD, "web1"), (PROD, "web2"), (PROD, "web3")]


def test_names_on_the_command_line_do_not_make_strays_of_the_rest_of_the_map(fleet):
    fleet.client().profile("prod-web", ["web1", "web2"])

    fleet.cloud("--hard", "-m", fleet.map({"prod-web": ["web1", "web2"]}), "web1")

    assert fleet.live() == [(PROD, "web1"), (PROD, "web2")]


def test_a_key_proves_nothing_beside_a_namesake_or_a_silent_account(fleet):
    for account, name in ((PROD, "web1"), (PROD, "shared"), (DEV, "shared")):
        fleet.aws.add_instance(account, name)
    accept(fleet, "shared", "lone")
    run_hard(fleet, {"prod-web": ["web1"]})

    fleet.aws.add_instance(PROD, "lone")
    fleet.aws.fail("DescribeInstances", account=STAGE)
    run_hard(fleet, {"prod-web": ["web1"]})

    assert fleet.writes() == []


def test_what_another_master_of_the_same_host_name_launched_is_spared(fleet, tmp_path):
    fleet.client().profile("prod-web", ["web1", "theirs"])
    (tmp_path / "hosts").mkdir()
    fleet.salt.configure("cloud", ec2_records_dir=str(tmp_path))

    run_hard(fleet, {"prod-web": ["web1"]})

    assert fleet.live() == [(PROD, "theirs"), (PROD, "web1")]


def test_an_empty_map_or_an_unlisted_provider_stops_the_run(fleet):
    fleet.salt.configure("cloud", hard_map_everything=True)
    fleet.aws.add_instance(DEV, "stray")
    with pytest.raises(SaltCloudSystemExit, match="map is empty"):
        run_hard(fleet, {})

    fleet.aws.fail("DescribeInstances", account=PROD)
    with pytest.raises(SaltCloudSystemExit, match="Nothing was created or destroyed"):
        run_hard(fleet, {"prod-web": ["web1"], "dev-web": ["web2"]})

    assert fleet.writes() == []


def test_a_mapped_host_of_another_driver_survives_a_namesake_in_ec2(fleet):
    """Core would count the namesake a stray, and then destroy by name in every driver."""
    rack = Rack(fleet, "web1")
    fleet.aws.add_instance(PROD, "web1")

    run_hard(fleet, {"rack-web": ["web1"]})

    assert rack.hosts() == {"web1": "running"}
    assert fleet.live() == [(PROD, "web1")]
