"""Fails each AWS call of a prune in turn, and kills it at each, with a live host beside it."""

import logging
import pathlib
import signal

import pytest

from tests.support import safety
from tests.support import upkeep
from tests.support.fleet import PROD
from tests.support.sweep import HOWS
from tests.support.sweep import Sweep
from tests.support.sweep import cases
from tests.support.sweep import changes_and_some_reads

pytestmark = [pytest.mark.slow, pytest.mark.sampled]


class PruneSweep(Sweep):
    """Has a host that the console has ended, and a namesake of it that lives."""

    def __init__(self, fleet, caplog):
        super().__init__(fleet, caplog)
        self.name, self.ec2 = self.new_host(), self.aws.client("ec2", PROD)
        (instance,) = self.named(self.name)
        upkeep.give_key(fleet, self.name, instance.id)
        upkeep.end(fleet, instance.id)
        self.aws.add_instance(PROD, self.name)
        resources = safety.resources(self.aws, PROD)
        self.bystanders |= {key for key in resources if not key.startswith("eipalloc")}
        (address,) = self.ec2.describe_addresses(AllocationIds=[*self.left(self.name)])["Addresses"]
        self.marking = [{"ResourceType": "elastic-ip", "Tags": address["Tags"]}]
        paths = filter(pathlib.Path.is_file, fleet.salt.pki_dir.rglob("*"))
        self.files = {path: path.read_bytes() for path in paths if path.name != "locks"}

    def unpruned(self):
        """Put back what a prune has removed, which is far quicker than another create."""
        for path, content in self.files.items():
            path.write_bytes(content)
        self.ec2.allocate_address(TagSpecifications=self.marking)
        return self.name

    def prune(self, _name):
        self.report = upkeep.audit(self.fleet, provider="prod", prune=True)
        return self.report

    def is_settled(self, name):
        held = self.left(name), name in self.fleet.salt.accepted_keys(), safety.records(self.fleet)
        return not any(held)

    def finish(self, name):
        """Prune again, and find nothing left and nothing else touched."""
        assert self.prune(name)["retcode"] == 0, self.report
        assert self.is_settled(name)
        assert {call.action for call in self.fleet.writes()} <= {"ReleaseAddress"}


@pytest.fixture
def sweep(fleet, monkeypatch, caplog):
    safety.skip_pauses(monkeypatch)
    caplog.set_level(logging.WARNING)
    return PruneSweep(fleet, caplog)


@pytest.mark.parametrize("how", HOWS)
def test_each_call_of_a_prune_fails_in_turn(sweep, how):
    calls = sweep.calls_of(sweep.prune, sweep.name)
    assert {"AssumeRole", "ReleaseAddress", "DescribeVolumes"} <= {call[0] for call in calls}

    for call, length in cases(calls, how):
        name = sweep.unpruned()

        _, said = sweep.under_fault(sweep.prune, name, call, how, length)

        pruned = [row["result"] for row in sweep.report["pruned"]] == ["pruned"]
        assert pruned == sweep.is_settled(name), said
        assert pruned or sweep.report["retcode"] == 1, said
        sweep.finish(name)


def test_a_prune_is_killed_at_each_call_in_turn_and_run_again(sweep):
    for call in changes_and_some_reads(sweep.calls_of(sweep.prune, sweep.name), signal.SIGKILL):
        name = sweep.unpruned()

        sweep.signalled(sweep.prune, name, call, signal.SIGKILL)

        sweep.finish(name)
