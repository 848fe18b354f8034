"""Every function of the cloud runner gives the same, whether it is Salt's or ours."""

import importlib

import pytest
import salt.config
import salt.loader

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE


@pytest.fixture
def runner(fleet):
    return salt.loader.runner(salt.config.master_config(str(fleet.salt.config_dir / "master")))


def test_creating_querying_acting_and_destroying(fleet, runner):
    runner["cloud.profile"]("dev-web", ["web1"], __pub_user="root")
    runner["cloud.map_run"](str(fleet.map({"stage-web": ["web2"]})))
    runner["cloud.create"]("prod", "web3", image=fleet.aws.image, size="t3.nano")
    assert fleet.live() == [(DEV, "web1"), (STAGE, "web2"), (PROD, "web3")]

    fleet.salt.configure("cloud", **{"query.selection": ["size"]})
    assert runner["cloud.query"]()["prod"]["ec2"]["web3"]["size"] == "t3.nano"
    assert runner["cloud.full_query"]()["prod"]["ec2"]["web3"]["instanceType"] == "t3.nano"
    assert runner["cloud.select_query"]()["prod"]["ec2"] == {"web3": {"size": "t3.nano"}}

    runner["cloud.action"]("stop", instance="web2")
    assert fleet.accounts_called("StopInstances") == {STAGE}

    runner["cloud.destroy"]("web1,web3")
    assert fleet.live() == [(STAGE, "web2")]


def test_catalogues(fleet, runner, monkeypatch):
    # moto takes seconds to list them all, which test_sizes_are_asked_of_ec2 has it do.
    types = importlib.import_module("moto.ec2.models.instance_types")
    monkeypatch.setattr(types, "INSTANCE_TYPES", {"t3.micro": types.INSTANCE_TYPES["t3.micro"]})

    assert "eu-west-1" in runner["cloud.list_locations"]("prod")["prod"]["ec2"]
    assert fleet.aws.image in runner["cloud.list_images"]("prod")["prod"]["ec2"]
    assert "t3.micro" in runner["cloud.list_sizes"]("prod")["prod"]["ec2"]["General Purpose"]
    assert fleet.accounts_called() == {PROD}


@pytest.mark.parametrize("arguments", [{}, {"prof": "dev-web"}, {"instances": ["web1"]}])
def test_a_profile_needs_a_profile_and_names(fleet, runner, arguments):
    assert "Error" in runner["cloud.profile"](**arguments)
    assert fleet.live() == []


@pytest.mark.parametrize(
    "command",
    [
        ("salt-cloud", "-p", "prod-web"),
        ("salt-run", "cloud.profile", "prod-web"),
        ("salt-call", "--local", "cloud.profile", "prod-web"),
    ],
    ids=lambda command: command[0],
)
def test_only_a_script_sees_an_error_key_for_a_host_that_needs_no_deploy(fleet, command):
    fleet.provider("prod", deploy=False)

    for_people = fleet.salt.run(*command, "web1").stdout
    for_scripts = fleet.salt.run(command[0], "--out=json", *command[1:], "web2").stdout

    assert "Error" not in for_people and "deployed: False" in " ".join(for_people.split())
    assert '"No Deploy"' in for_scripts and '"deployed"' not in for_scripts
