"""Carries out one host's plan, on what EC2 shows once the host's name is held."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct.deploy import minion
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.details import Details
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.lifecycle import create
from saltext_ec2xacct.lifecycle.creation import Launch
from saltext_ec2xacct.lifecycle.creation import Taken
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile.comparison import Comparison
from saltext_ec2xacct.reconcile.differences import Difference
from saltext_ec2xacct.reconcile.plan import HostPlan
from saltext_ec2xacct.runtime import batch
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress


@dataclass
class Done:
    """What was done to a host. It is plain data, so that a worker can send it."""

    instance_id: str | None = None
    created: bool = False
    finished: bool = False
    adopted: bool = False
    changed: list[Difference] = field(default_factory=list)
    #: The differences that remain.
    left: list[Difference] = field(default_factory=list)

    def note(self, changed: list[Difference]) -> None:
        self.changed += _plain(changed)
        self.left = [difference for difference in self.left if difference not in changed]


def _plain(differences: list[Difference]) -> list[Difference]:
    return [dataclasses.replace(difference, change=None) for difference in differences]


def nothing_yet(plan: HostPlan) -> Done:
    return Done(plan.instance.id if plan.instance else None, left=_plain(plan.differences))


def launch(master: Master, plan: HostPlan, planned: Launch) -> Done:
    """Create a host."""
    # Workers cannot share the terminal, and standard output is the report's.
    settings = {"display_ssh_output": False}
    if plan.host.layered.get("instance_id") and minion.answers(master.config, plan.host.minion_id):
        settings["deploy"] = False
    node = create.run(master, dataclasses.replace(plan.host, vm=plan.host.vm | settings), planned)
    if isinstance(node, Taken):
        raise Failure(f"{node} Another command has just created it. Apply again.")
    return Done(str(node["id"]), created=True)


class Updater:
    """Changes a host that exists. A failure is a ``batch.Partial``, with what was done."""

    def __init__(self, master: Master, plan: HostPlan, done: Done) -> None:
        assert plan.instance
        self.master, self.plan, self.done = master, plan, done
        self.name, self.instance = plan.host.name, plan.instance
        self.account = plan.host.ours.account(plan.instance.region)

    def update(self) -> Done:
        """Adopt it or finish its create, and make the changes that need no stop."""
        try:
            if self.plan.unfinished:
                self._finish()
            with self.master.locks.names([self.name]):
                differences = self._compare()
                if not self.plan.ours:
                    self._adopt()
                self._change(differences)
        except (Exception, SystemExit) as error:
            raise batch.Partial(failures.describe(error), self.done) from error
        return self.done

    def resize(self) -> None:
        """Change its size. A signal waits until the host is running again."""
        locks = self.master.locks
        with locks.holding("the resizing of hosts", locks.timeout), locks.names([self.name]):
            for size in (found for found in self._compare() if found.how == "stop"):
                if size.refused:
                    raise Failure(size.refusal)
                with interrupts.held():
                    interrupts.check()
                    self._comparison().resize(str(size.new)).run()
                    self.done.note([size])
                self._await_shown([size])

    def _finish(self) -> None:
        with self.master.locks.names([self.name]):  # Another apply may be finishing it.
            self._reread()
            record = self.master.launches.of_instance(self.instance)
        if record and not record.finished:
            host = self.plan.host
            quiet = dataclasses.replace(host, vm=host.vm | {"display_ssh_output": False})
            create.resume(self.master, quiet, self.instance)
            self.done.finished = True

    def _reread(self) -> None:
        self.instance = instances.get(self.account, self.instance.id)
        if not self.instance.live or self.name not in (self.instance.name, self.instance.id):
            raise Failure(f"{self.instance} has just been destroyed or renamed. Apply again.")

    def _differences(self) -> list[Difference]:
        self._reread()
        if self.plan.wanted is None:  # It is in another region.
            return self.plan.differences
        return self._comparison().differences()

    def _comparison(self) -> Comparison:
        wanted, lookups = self.plan.wanted, self.plan.lookups
        assert wanted
        assert lookups
        details = Details(self.account)
        details.expect(self.instance)
        return Comparison(wanted, self.instance, lookups, details, self.master.launches)

    def _compare(self) -> list[Difference]:
        progress.phase("comparing")
        differences = self._differences()
        self.done.left = _plain(differences)
        return differences

    def _adopt(self) -> None:
        host, launches = self.plan.host, self.master.launches
        earlier = launches.of_instance(self.instance)
        if not (earlier and earlier.managed):
            if earlier:
                launches.drop(earlier)
            record = Record.of(self.instance, host.ours.alias)
            launches.write(dataclasses.replace(record, profile=host.vm.get("profile")))
            self.done.adopted = True

    def _change(self, differences: list[Difference]) -> None:
        """Make each change in place. One that fails does not keep the others from being made."""
        problems = [d.refusal for d in differences if d.refused and d.how == "in_place"]
        by_change: dict[Callable[[], object], list[Difference]] = {}
        for difference in differences:
            if difference.change:
                by_change.setdefault(difference.change, []).append(difference)
        for change, settled in by_change.items():
            settings = ", ".join(difference.setting for difference in settled)
            progress.phase(f"changing {settings}")
            try:
                with interrupts.held():  # Some changes take several calls.
                    interrupts.check()
                    change()
                    self.done.note(settled)
            except Failure as error:
                problems.append(f"Changing {settings} failed. {error}")
        try:
            if self.done.changed:
                self._await_shown(self.done.changed)
        except Failure as error:
            problems.append(str(error))
        if problems:
            raise Failure(" ".join(problems))

    def _await_shown(self, changed: list[Difference]) -> None:
        """Wait until EC2 shows the changes, or the next run would make them again."""
        settings = {difference.setting for difference in changed}

        def probe() -> bool | None:
            return settings.isdisjoint(found.setting for found in self._differences()) or None

        progress.phase("waiting for EC2 to show the change")
        wanted = f"EC2 to show the change of {', '.join(sorted(settings))}"
        waiting.until(probe, waiting.SETTLING, wanted)
        self.master.cache.put(self.plan.host.ours.alias, self.name, self.instance)
