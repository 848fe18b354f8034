"""Carries out ``-d`` and ``cloud.destroy`` for the instances that are in EC2."""

import logging
from collections.abc import Sequence

from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.config.cloud_files import names_in
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.hosts.targets import Action
from saltext_ec2xacct.reconcile import execution
from saltext_ec2xacct.reconcile import steps as planner
from saltext_ec2xacct.reconcile.results import Result
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.saltcore import selection
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.command import confirmed

log = logging.getLogger(__name__)


class NotFound(SaltCloudSystemExit):  # type: ignore[misc]
    """No provider has any of the names."""


def destroy(command: Command, names: object, cached: bool) -> Data:
    """Destroy instances by name or id. With ``cached``, they are those that were confirmed."""
    asked, others = as_names(names), command.others()
    texts = [str(name) for name in asked]
    if cached and command.mapper in confirmed:
        hosts, theirs = confirmed[command.mapper]
        hosts = [host for host in hosts if host.label in texts]
    else:
        theirs = others.get_running_by_names(asked, cached=cached)
        hosts = selection.plan(command, Action("destroy", texts, foreign=names_in(theirs)))
    foreign = [name for name in asked if str(name) in names_in(theirs)]
    if not hosts and not foreign:
        raise NotFound(f"The following VM's were not found: {', '.join(texts)}")
    alone = len(hosts) == 1 and not foreign and not command.workers
    raising = alone or not command.job.watched
    results = run(command, hosts, quiet=raising)
    ours: dict[str, Data] = {}
    for host, result in zip(hosts, results, strict=True):
        ours.setdefault(host.alias, {})[host.label] = result.data
    if command.job.test:
        for nodes in (nodes for drivers in theirs.values() for nodes in drivers.values()):
            nodes.update({name: {"test": True, "would": "destroy"} for name in nodes})
    else:
        theirs = command.original(others, foreign, True) if foreign else {}
    if raising and (errors := [result.message for result in results if not result.done]):
        done = [f"{result.label} is destroyed." for result in results if not result.verdict]
        raise SaltCloudSystemExit("\n".join([*errors, *done]))
    found = {*names_in(theirs)}
    found |= {one for host in hosts for one in (host.label, host.instance.id, host.instance.name)}
    missing = {name for name in asked if str(name) not in found}
    return command.merged(theirs, ours) | ({"Not Found": missing} if missing else {})


def run(command: Command, hosts: Sequence[Host], quiet: bool = False) -> list[Result]:
    """Give each host's result, whose data is empty if it failed.

    With ``quiet``, the caller raises the messages of the hosts that were not destroyed.
    """
    steps = planner.for_unwanted(hosts)
    if command.job.test:
        results = execution.rehearse(steps)
    else:
        results = execution.run(
            command.master, steps, command.workers, None if quiet else log.error
        )
    command.job.note(results)
    for host, result in zip(hosts, results, strict=True):
        rehearsed = command.job.test and result.done
        result.data = selection.rehearsal("destroy", host) if rehearsed else result.data or {}
        if quiet and result.verdict and (result.done or interrupts.pending()):
            log.error("%s", result.message)
    interrupts.check()
    return results
