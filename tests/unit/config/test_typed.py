"""A runner does no more than what was typed."""

import inspect
import io
import os
import signal
import sys
from unittest import mock

import pytest
import salt.minion
import salt.utils.args

from saltext_ec2xacct.output import ec2xacct as outputter
from saltext_ec2xacct.runners import ec2xacct
from saltext_ec2xacct.runners import ec2xacct_enroll
from saltext_ec2xacct.runners import ec2xacct_plan
from saltext_ec2xacct.runners import ec2xacct_upkeep
from saltext_ec2xacct.upkeep import filters
from tests.support.fleet import PROD
from tests.support.upkeep import action

RUNNERS = {
    name: function
    for module in (ec2xacct, ec2xacct_enroll, ec2xacct_plan, ec2xacct_upkeep)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if not name.startswith("_")
}


def run(folder, name, *words):
    """Read a command line as salt-run does, and run it."""
    function = RUNNERS[name]
    opts = {"conf_file": str(folder / "master"), "fun": f"ec2xacct.{name}", "arg": list(words)}
    args, kwargs = salt.minion.load_args_and_kwargs(function, salt.utils.args.parse_input(words))
    with mock.patch.multiple(function.__module__, __opts__=opts, __context__={}, create=True):
        return function(*args, **kwargs)


@pytest.mark.parametrize("name", RUNNERS)
def test_every_argument_is_refused_when_empty(tmp_path, name):
    for key, parameter in inspect.signature(RUNNERS[name]).parameters.items():
        if parameter.default is not parameter.empty:
            for nothing in ("null", "None", "~", "", "[]", "{}", "[null]", "''"):
                report = run(tmp_path, name, f"{key}={nothing}")
                assert f": {key} is empty" in report["error"], nothing
                assert report["retcode"] == 1


def test_a_null_from_an_orchestration_stops_nothing(fleet):
    fleet.aws.add_instance(PROD, "web1")

    assert "name is empty" in action(fleet, "stop", provider="prod", name=None)["error"]
    assert fleet.writes() == []


def test_numbers_select_what_was_typed(fleet):
    for name in ("7", "007", "1.1", "1.10", "90", "1:30", "yes"):
        fleet.aws.add_instance(PROD, name, tags={"build": name})

    for word, expected in {
        "name=007": ["007"],
        "name=1.10": ["1.10"],
        "name=1:30": ["1:30"],
        "name=[007, 90]": ["007", "90"],
        "tag={build: 007}": ["007"],
        "tag={build: yes}": ["yes"],
    }.items():
        report = run(fleet.salt.config_dir, "inventory", "prod", word)
        assert [row["name"] for row in report["instances"]] == expected


@pytest.mark.parametrize("chosen", [{"name": 7}, {"name": ["a", 1.1]}, {"tag": {"build": 7}}])
def test_a_number_whose_text_is_lost_is_refused(fleet, chosen):
    assert "Put it in quotes" in action(fleet, "stop", **chosen)["error"]
    assert fleet.aws.calls() == []


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("*a" * 30 + "*b", "a" * 60, False),
        ("?" * 60 + "b", "a" * 30, False),
        ("*a" * 30 + "*b", "a" * 60 + "b", True),
        ("w?b", "wb", True),
        ("w?b", "weeb", False),
        ("web", "web1", False),
        ("*", "", True),
        (r"a\*", "a*", True),
        (r"a\*", "ab", False),
        ("[ab].", "[ab].", True),
    ],
)
def test_a_name_pattern(pattern, name, expected):
    assert filters.is_named([pattern], name, None) is expected


def test_a_signal_during_a_listing_is_an_error_and_no_exception(fleet):
    fleet.aws.after("DescribeInstances", lambda: os.kill(os.getpid(), signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # As Salt's does.

    try:
        report = run(fleet.salt.config_dir, "inventory", "prod")
    finally:
        signal.signal(signal.SIGTERM, before)

    assert (report["error"], report["retcode"]) == ("Interrupted.", 1)


def test_accents_in_an_ascii_locale_still_give_a_table(fleet, monkeypatch):
    fleet.aws.add_instance(PROD, "café")
    report, written = run(fleet.salt.config_dir, "inventory"), io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii", write_through=True))

    salt.utils.stringutils.print_cli(outputter.output(report))

    assert written.getvalue().splitlines()[1].startswith(rb"caf\xe9 ")
