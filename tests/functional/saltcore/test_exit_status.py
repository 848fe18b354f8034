"""A failure is never reported as success."""

import os
import signal

import pytest

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import apply_states
from tests.support.safety import make_full


@pytest.mark.parametrize(
    "command", ["-m MAP", "-P -m MAP", "-p prod-web web1 web2", "-P -p prod-web web1 web2"]
)
def test_one_failed_host_of_several_exits_1_and_the_rest_are_made(fleet, command):
    path = fleet.map({"prod-web": ["web1", "web2"]})
    fleet.aws.fail("RunInstances", times=1, code="InstanceLimitExceeded")

    result = fleet.cloud(*(path if word == "MAP" else word for word in command.split()), exits=1)

    assert "InstanceLimitExceeded" in result.output
    assert len(fleet.live()) == 1


def test_one_failed_destroy_of_several_exits_1_and_the_rest_are_shown(fleet):
    names = ["web1", "web2", "web3"]
    for name in names:
        fleet.aws.add_instance(PROD, name)
    fleet.aws.fail("TerminateInstances", skip=1, times=1)

    shown = fleet.cloud("-d", *names, exits=1).json["prod"]["ec2"]

    assert fleet.live() == [(PROD, name) for name in names if not shown[name]]
    assert len(fleet.live()) == 1


@pytest.mark.parametrize(
    ("command", "exits", "said"),
    [
        ("-p prod-web web1", 0, "already exists"),
        ("-d web2", 0, "No machines were found"),
        ("-a stop web2", 1, "no live instance named web2"),
        ("-a show_instance web2", 0, "Not Found"),
        ("-a reboot web1", 1, "UnauthorizedOperation"),
        ("-a rebot web1", 1, "no action 'rebot'"),
        ("-f reboot prod name=web2", 1, "no live instance web2"),
        ("-p prod-wbe web2", 1, "prod-wbe"),
        ("-m MAP", 1, "prod-wbe"),
        ("-d -m MAP", 1, "prod-wbe"),
    ],
)
def test_exit_status(fleet, command, exits, said):
    fleet.aws.add_instance(PROD, "web1")
    fleet.aws.fail("RebootInstances")
    path = fleet.map({"prod-web": ["web1"], "prod-wbe": ["web2"]})

    words = (path if word == "MAP" else word for word in command.split())

    assert said in fleet.cloud(*words, exits=exits).output
    assert fleet.live() == [(PROD, "web1")]


def test_an_action_on_a_map_with_no_defined_profile_is_refused(fleet):
    result = fleet.cloud("-a", "stop", "-m", fleet.map({"prod-wbe": ["web1"]}), exits=1)

    assert "Error: The map names a profile that is not defined: 'prod-wbe'" in result.output


@pytest.mark.parametrize(
    ("program", "command", "failures", "made"),
    [
        ("runner", "cloud.map_run MAP", 1, 1),
        ("runner", "cloud.map_run MAP", 0, 2),
        ("call", "cloud.profile prod-web web1,web2", 1, 1),
    ],
)
def test_salt_run_and_salt_call_exit_1_for_a_failed_host(fleet, program, command, failures, made):
    fleet.provider("prod", deploy=False)
    path = fleet.map({"prod-web": ["web1", "web2"]})
    if failures:
        fleet.aws.fail("RunInstances", times=failures, code="InstanceLimitExceeded")

    words = (path if word == "MAP" else word for word in command.split())
    result = getattr(fleet.salt, program)(*words)

    assert result.returncode == failures, result.output
    assert sorted(result.json.get("local", result.json)) == ["web1", "web2"]
    assert len(fleet.live()) == made


def test_a_destroy_whose_map_does_not_render_exits_1(fleet):
    result = fleet.salt.cloud("-d", "-m", fleet.map("prod-web: [web1"))

    assert "render error" in result.output
    assert result.returncode == 1


def test_an_interrupted_destroy_exits_1(fleet):
    fleet.aws.add_instance(PROD, "web1")
    fleet.aws.after("DescribeInstanceAttribute", lambda: os.killpg(process.pid, signal.SIGINT))

    process = fleet.salt.start("salt-cloud", "-y", "-d", "web1")

    assert fleet.salt.wait(process).returncode == 1
    assert fleet.live() == [(PROD, "web1")]


def test_states_fail_when_their_work_does(fleet):
    aws = fleet.aws
    make_full(fleet)
    fleet.provider("prod", release_eips_on_destroy=True)
    fleet.client().profile("prod-web", ["addressed"])
    for account, name in ((DEV, "stuck"), (DEV, "twice"), (PROD, "twice"), (PROD, "plain")):
        aws.add_instance(account, name)
    aws.fail("RunInstances")
    aws.fail("TerminateInstances", account=DEV)
    aws.fail("ReleaseAddress")
    host = {"cloud_provider": "dev", "image": aws.image, "deploy": False}

    results = apply_states(
        fleet,
        refused=("present", {**host, "size": "t3.micro"}),
        sizeless=("present", host),
        stuck=("absent", {}),
        twice=("absent", {}),
        addressed=("absent", {}),
        plain=("absent", {}),
    )

    assert results.pop("plain")["result"] is True
    assert [one["result"] for one in results.values()] == [False] * 5
    assert "needs size" in results["sizeless"]["comment"]
    assert "was not released" in results["addressed"]["comment"]
    assert fleet.live() == [(DEV, "stuck"), (DEV, "twice"), (PROD, "twice")]
