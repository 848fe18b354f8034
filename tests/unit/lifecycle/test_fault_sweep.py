"""Fails each AWS call of a full create, and of a destroy, in turn."""

import logging
import signal

import pytest

from tests.support.fleet import PROD
from tests.support.safety import kinds
from tests.support.safety import records
from tests.support.safety import resources
from tests.support.safety import skip_pauses
from tests.support.sweep import HOWS
from tests.support.sweep import Sweep
from tests.support.sweep import cases
from tests.support.sweep import changes_and_some_reads

pytestmark = [pytest.mark.slow, pytest.mark.sampled]

WHOLE = ["eipalloc", "eni", "i", "vol", "vol", "vol"]


@pytest.fixture
def sweep(fleet, monkeypatch, caplog):
    skip_pauses(monkeypatch)
    caplog.set_level(logging.WARNING)
    return Sweep(fleet, caplog)


@pytest.mark.parametrize("how", HOWS)
def test_each_call_of_a_create_fails_in_turn(sweep, how):
    sweep.create(sweep.new_name())
    sweep.empty_account()
    calls = sweep.calls_of(sweep.create, sweep.with_bystanders(sweep.new_name()))
    assert {"AssumeRole", "AllocateAddress", "AttachVolume"} <= {call[0] for call in calls}

    for call, length in cases(calls, how):
        sweep.empty_account()
        name = sweep.with_bystanders(sweep.new_name())

        raised, said = sweep.under_fault(sweep.create, name, call, how, length)

        left = sweep.left(name)
        assert len(sweep.aws.instances(live=False)) == len(sweep.named(name)) <= 1
        if not raised:
            assert kinds(left) == WHOLE, said
        elif length == "attempt":
            assert left == set(), said
        else:
            assert sweep.unreported(left, said.partition("NOT undone")[2]) == set(), said


@pytest.mark.parametrize("how", HOWS)
def test_each_call_of_a_destroy_fails_in_turn(sweep, how):
    calls = sweep.calls_of(sweep.destroy, sweep.new_host())
    assert {"TerminateInstances", "ReleaseAddress"} <= {call[0] for call in calls}

    for call, length in cases(calls, how):
        name = sweep.new_host()

        raised, said = sweep.under_fault(sweep.destroy, name, call, how, length)

        left, has_key = sweep.left(name), name in sweep.fleet.salt.accepted_keys()
        if sweep.fleet.live():
            assert (raised, has_key, sweep.fleet.live()) == (True, True, [(PROD, name)]), said
            assert kinds(left) == WHOLE
        else:
            assert all(one in said for one in left), said
            assert not has_key or f"minion key {name}" in said
            assert not left or raised or "was not released" in said
        finish(sweep, name)


def finish(sweep, name):
    """Destroys again, unless nothing was left to do, and finds nothing left."""
    if any(record.name == name for record in records(sweep.fleet).values()):
        sweep.destroy(name)
    assert sweep.left(name) == set()
    assert name not in sweep.fleet.salt.accepted_keys()
    assert not any(record.name == name for record in records(sweep.fleet).values())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_destroy_is_interrupted_at_each_call_in_turn_and_run_again(sweep, number):
    for call in changes_and_some_reads(sweep.calls_of(sweep.destroy, sweep.new_host()), number):
        name = sweep.new_host()

        sweep.signalled(sweep.destroy, name, call, number)

        finish(sweep, name)


def test_a_create_is_killed_at_each_call_in_turn_and_run_again(sweep):
    sweep.create(sweep.new_name())
    calls = sweep.calls_of(sweep.create, sweep.new_name())

    telling = [c for c in calls if c[0] == "DescribeInstances" or not c[0].startswith("Describe")]
    for action, account, skip in changes_and_some_reads(telling, signal.SIGKILL):
        sweep.empty_account()
        name = sweep.new_name()
        sweep.signalled(sweep.create, name, (action, account, skip), signal.SIGKILL)
        assert sweep.fleet.live() in ([], [(PROD, name)]), action

        sweep.create(name)

        assert [one.name for one in sweep.aws.instances(live=False)] == [name], action
        made = kinds(resources(sweep.aws, PROD))
        assert (made.count("eni"), made.count("eipalloc")) == (1, 1), action
