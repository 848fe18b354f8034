"""``salt-run ec2xacct.apply``: carries a plan out. It never destroys, replaces or shrinks."""

import functools
import logging
from collections.abc import Callable
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2.resize import Disrupted
from saltext_ec2xacct.lifecycle import creation
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import plan as planner
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile import updates
from saltext_ec2xacct.reconcile.differences import Difference
from saltext_ec2xacct.reconcile.plan import HostPlan
from saltext_ec2xacct.reconcile.updates import Done
from saltext_ec2xacct.reconcile.updates import Updater
from saltext_ec2xacct.runtime import batch
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

log = logging.getLogger(__name__)

Status = Literal["created", "finished", "adopted", "updated", "unchanged", "skipped", "failed"]

#: Salt's deploy reads these, which only salt-cloud's command line gives a default.
_DEPLOY_OPTIONS = {"keep_tmp": False, "show_deploy_args": False, "script_args": ""}


@dataclass(frozen=True)
class Options:
    test: bool = False
    adopt: bool = False
    allow_stop: bool = False

    @classmethod
    def of(cls, args: arguments.Given) -> "Options":
        return cls(*(values.boolean(args[key], key) for key in ("test", "adopt", "allow_stop")))


@dataclass
class Result:
    """What became of a host, or under ``test`` what would."""

    plan: HostPlan
    done: Done
    error: str | None = None
    skipped: bool = False

    @property
    def changed(self) -> bool:
        done = self.done
        return done.created or done.finished or done.adopted or bool(done.changed)

    @property
    def status(self) -> Status:
        if self.error:
            return "skipped" if self.skipped else "failed"
        if self.done.created:
            return "created"
        if self.done.finished:
            return "finished"
        if self.done.adopted:
            return "adopted"
        return "updated" if self.done.changed else "unchanged"

    def skip(self, reason: str) -> None:
        self.error, self.skipped = f"{self.plan.host.name} is skipped: {reason}.", True

    def row(self) -> dict[str, object]:
        sizes = {found.setting: found.new for found in self.done.changed if found.how == "stop"}
        return self.plan.row() | {
            **sizes,
            "status": self.status,
            "id": self.done.instance_id,
            "ours": self.plan.ours or self.done.adopted,
            "applied": [difference.row() for difference in self.done.changed],
            "differences": [difference.row() for difference in self.done.left],
            "error": self.error,
        }


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    options = Options.of(args)
    results = carry_out(cloud.config, selection.of_arguments(cloud.config, args).hosts, options)
    return {
        "hosts": [result.row() for result in results],
        "test": options.test,
        "changes": any(result.changed for result in results),
        "retcode": int(any(result.error for result in results)),
    }


def carry_out(config: CloudConfig, hosts: Sequence[HostConfig], options: Options) -> list[Result]:
    """Plan these hosts and apply that. A mistake in any one's settings stops it all."""
    master = Master.of(config)
    plans = planner.make(master, hosts, rehearsal=options.test)
    if mistakes := {plan.host.name: str(plan.error) for plan in plans if plan.invalid}:
        raise creation.Refused(mistakes, "changed")
    results = {str(p.host.key): Result(p, updates.nothing_yet(p), p.error) for p in plans}
    for result in results.values():
        required = selection.required_by(result.plan.host)
        if not result.error and (
            down := [k for k in required if k in results and results[k].error]
        ):
            result.skip(f"it requires {', '.join(down)}, which is not up")
    allowed = {
        key: result
        for key, result in results.items()
        if not result.error and (result.plan.ours or options.adopt)
    }
    if options.test:
        for result in allowed.values():
            _rehearse(result, options)
        return list(results.values())
    with interrupts.caught():
        _create_and_update(master, allowed)
        if options.allow_stop:
            _resize_in_turn(master, list(allowed.values()))
        if interrupts.pending():  # No report follows.
            for result in results.values():
                log.error("%s", result.error or f"{result.plan.host.name} is {result.status}.")
    return list(results.values())


def _rehearse(result: Result, options: Options) -> None:
    plan, done = result.plan, result.done
    done.created, done.finished, done.adopted = bool(plan.launch), plan.unfinished, not plan.ours
    ways = ("in_place", "stop") if options.allow_stop else ("in_place",)
    due = [difference for difference in plan.differences if difference.how in ways]
    done.note([difference for difference in due if not difference.refused])
    result.error = " ".join(found.refusal for found in due if found.refused) or None


def _work_for(master: Master, result: Result) -> Callable[[], Done] | None:
    plan = result.plan
    if plan.launch:
        return functools.partial(updates.launch, master, plan, plan.launch)
    if plan.unfinished or not plan.ours or any(d.how == "in_place" for d in plan.differences):
        return Updater(master, plan, result.done).update
    return None


def _create_and_update(master: Master, results: dict[str, Result]) -> None:
    config = master.config
    tasks = [
        batch.Task(key, work, selection.required_by(result.plan.host))
        for key, result in results.items()
        if (work := _work_for(master, result))
    ]
    most = values.integer(
        config.opts.get("pool_size") or config.concurrency, "Cloud option pool_size", 1
    )
    workers = most if most > 1 and len(tasks) > 1 else 0
    config.opts.update({**_DEPLOY_OPTIONS, **config.opts, "parallel": bool(workers)})
    if workers:
        master.events.prepare_for_workers()
    for key, outcome in batch.run(tasks, workers).items():
        result = results[key]
        result.done = outcome.result or result.done
        result.error, result.skipped = outcome.message or None, outcome.status == "skipped"


def _resize_in_turn(master: Master, results: Sequence[Result]) -> None:
    """Resize one host at a time, and stop no more once one has been stopped in vain."""
    halted = None
    for result in results:
        if result.error or not any(map(_needs_stop, result.done.left)):
            continue
        if reason := "the command was interrupted" if interrupts.pending() else halted:
            result.skip(reason)
            continue
        name = result.plan.host.name
        try:
            with progress.tracking(name):
                Updater(master, result.plan, result.done).resize()
        except (Exception, SystemExit) as error:
            result.error = f"{name}: {failures.describe(error)}"
            if isinstance(error, Disrupted):
                halted = f"the resize of {name} failed, so no other host is stopped"


def _needs_stop(difference: Difference) -> bool:
    return difference.how == "stop"
