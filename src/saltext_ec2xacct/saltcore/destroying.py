"""Carries out ``-d`` and ``cloud.destroy`` for the instances that are in EC2."""

import functools
import logging
from collections.abc import Sequence

from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.config.cloud_files import names_in
from saltext_ec2xacct.hosts.requests import Action
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.lifecycle import destroy as destroy_command
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.runtime import batch
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime.batch import Task
from saltext_ec2xacct.saltcore import selection
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.command import confirmed
from saltext_ec2xacct.saltcore.jobs import Row

log = logging.getLogger(__name__)


class NotFound(SaltCloudSystemExit):  # type: ignore[misc]
    """No provider has any of the names."""


def destroy(command: Command, names: object, cached: bool) -> Data:
    """Destroy instances by name or id. With ``cached``, they are those that were confirmed."""
    asked, others = as_names(names), command.others()
    texts = [str(name) for name in asked]
    if cached and command.mapper in confirmed:
        targets, theirs = confirmed[command.mapper]
        targets = [target for target in targets if target.key in texts]
    else:
        theirs = others.get_running_by_names(asked, cached=cached)
        targets = selection.plan(command, Action("destroy", texts, foreign=names_in(theirs)))
    foreign = [name for name in asked if str(name) in names_in(theirs)]
    if not targets and not foreign:
        raise NotFound(f"The following VM's were not found: {', '.join(texts)}")
    alone = len(targets) == 1 and not foreign and not command.workers
    raising = alone or not command.job.watched
    results, errors = run(command, targets, quiet=raising)
    ours: dict[str, Data] = {}
    for target in targets:
        ours.setdefault(target.alias, {})[target.key] = results[target.key]
    if command.job.test:
        for nodes in (nodes for drivers in theirs.values() for nodes in drivers.values()):
            nodes.update({name: {"test": True, "would": "destroy"} for name in nodes})
    else:
        theirs = command.original(others, foreign, True) if foreign else {}
    if errors and raising:
        done = [
            f"{row.name} is destroyed." for row in command.job.rows if row.status == "destroyed"
        ]
        raise SaltCloudSystemExit("\n".join([*errors, *done]))
    found = {*names_in(theirs), *results, *(t.instance.id for t in targets)}
    found |= {target.instance.name for target in targets}
    missing = {name for name in asked if str(name) not in found}
    return command.merged(theirs, ours) | ({"Not Found": missing} if missing else {})


def run(command: Command, targets: Sequence[Target], quiet: bool = False) -> tuple[Data, list[str]]:
    """Give each target's result, which is empty if it failed, and the failures' messages."""
    if command.job.test:
        return {target.key: selection.rehearsal("destroy", target) for target in targets}, []
    master = command.master
    tasks = [Task(t.key, functools.partial(destroy_command.run, master, t)) for t in targets]
    if command.workers:
        master.events.prepare_for_workers()
    outcomes = batch.run(tasks, command.workers, on_failure=None if quiet else log.error)
    results, errors = {}, []
    for target in targets:
        outcome, instance = outcomes[target.key], target.instance
        results[target.key] = outcome.result.result if outcome.result else {}
        status, message = "destroyed", outcome.message
        if outcome.status == "lost":
            master.events.failed(instance.name, "destroy", message, Place.of(instance))
        if outcome.result is None:
            status, command.job.failed = (
                "skipped" if outcome.status == "skipped" else "failed",
                True,
            )
            errors.append(message)
        elif outcome.result.unfinished:
            status, message = "unfinished", outcome.result.unfinished
            command.job.fail(message)
        place = (target.alias, instance.account_id, instance.region, instance.id)
        command.job.rows.append(Row(target.key, status, *place, outcome.seconds, message))
    for message in errors if quiet and interrupts.pending() else ():
        log.error("%s", message)
    interrupts.check()
    return results, errors
