"""The cloud runner and module do no more than what was typed."""

import os
import signal
import sys

import pytest
import salt.config
import salt.loader

from tests.support.fleet import PROD


@pytest.fixture
def runner(fleet):
    return salt.loader.runner(salt.config.master_config(str(fleet.salt.config_dir / "master")))


def test_a_name_that_looks_like_a_number_ends_no_other_host(fleet):
    for name in ("7", "007"):
        fleet.aws.add_instance(PROD, name)

    refused = fleet.salt.call("cloud.destroy", "007")
    assert (refused.returncode, "Put it in quotes" in refused.output) == (1, True)
    assert fleet.salt.runner("cloud.destroy", "007").returncode == 0

    assert fleet.live() == [(PROD, "7")]


@pytest.mark.parametrize("command", ["runner", "call"])
def test_tags_are_written_as_they_were_typed(fleet, command):
    fleet.aws.add_instance(PROD, "web1")
    tags = {"x": "yes", "y": "off", "z": "true", "build": "007", "owner": "None"}
    words = [f"{key}={value}" for key, value in tags.items()]

    result = getattr(fleet.salt, command)("cloud.action", "set_tags", "instance=web1", *words)

    assert result.returncode == 0, result.output
    assert [one.tags for one in fleet.aws.instances()] == [tags | {"Name": "web1"}]


def test_a_profile_with_no_names_exits_1(fleet):
    assert fleet.salt.runner("cloud.profile", "prod-web").returncode == 1


def test_what_would_be_passed_over_is_refused(fleet, runner):
    fleet.aws.add_instance(PROD, "old")
    path = str(fleet.map({"prod-web": ["web1", "web2"]}))

    for function, args, kwargs, words in [
        ("destroy", ["old"], {"test": None}, "test is empty"),
        ("destroy", [None], {}, "instances is empty"),
        ("map_run", [path], {"test": ""}, "test is empty"),
        ("map_run", [path], {"names": "web1"}, "no argument 'names'"),
        ("map_run", [path], {"destroy": True}, "no argument 'destroy'"),
        ("profile", ["prod-web", "a"], {"Test": True}, "write test=True"),
        ("profile", ["prod-web", "a"], {"dry_run": True}, "write test=True"),
        ("profile", ["dev-web", "a"], {"provider": "prod"}, "no argument 'provider'"),
        ("action", ["stop"], {"provider": "prod", "name": "old", "location": None}, "is empty"),
    ]:
        assert words in runner[f"cloud.{function}"](*args, **kwargs)["Error"]
    assert fleet.aws.calls() == []


def test_a_signal_gives_what_was_done_so_far(fleet, runner):
    fleet.aws.after("RunInstances", lambda: os.kill(os.getpid(), signal.SIGTERM), skip=1)
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # As Salt's does.

    try:
        result = runner["cloud.profile"]("prod-web", "a,b,c")
    finally:
        signal.signal(signal.SIGTERM, before)

    assert (result["Error"], result["a"]["status"]) == ("Interrupted.", "created")
    assert fleet.live() == [(PROD, "a")]
