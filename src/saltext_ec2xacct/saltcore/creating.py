"""Creates the hosts of one of core's commands, and notes in its job what became of each."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import salt.utils.data
import salt.utils.yaml
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import minion
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts.requests import Create
from saltext_ec2xacct.lifecycle import create as create_command
from saltext_ec2xacct.lifecycle import creation
from saltext_ec2xacct.lifecycle.creation import Plan
from saltext_ec2xacct.lifecycle.creation import Taken
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.runtime import batch
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime.batch import Outcome
from saltext_ec2xacct.runtime.batch import Task
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import local_failures
from saltext_ec2xacct.saltcore.jobs import Row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """A host to create, and whether its key is for this master."""

    host: HostConfig
    local_master: bool = True
    #: The map's hosts that must be up first.
    requires: Sequence[str] = ()


def prepare(command: Command, wanted: Sequence[HostConfig], readopt: bool = False) -> Plan:
    """Plan the creates, and tell of a refusal and of each name that is taken."""
    try:
        with local_failures():
            plan = creation.plan(command.master, Create(wanted, command.job.test), readopt)
    except Failure as refusal:
        for host in () if command.job.test else wanted:
            problem = (
                refusal.problems.get(host.name)
                if isinstance(refusal, creation.Refused)
                else str(refusal)
            )
            if problem and host.provider:
                command.master.events.failed(host.name, "create", problem, _place(host))
        raise
    for name, taken in plan.taken.items():
        _note_taken(command, name, taken)
    return plan


def _place(host: HostConfig) -> Place:
    try:
        return Place(host.ours.account().known_id, host.region)
    except Failure:  # These settings may be the very problem.
        return Place(None, None)


def _note_taken(command: Command, name: str, taken: Taken) -> None:
    instance, status = taken.found.instance, "exists" if taken.here else "name taken"
    place = (taken.found.aliases[0], instance.account_id, instance.region, instance.id)
    command.job.rows.append(Row(name, status, *place, message=str(taken)))
    command.job.details[name] = [
        name,
        *place,
        "" if taken.here else "another provider has the name",
    ]


def run_alone(command: Command, plan: Plan, order: Order) -> Data | Taken:
    """Create one host, and raise if that fails."""
    result = run(command, plan, [order], alone=True)[str(order.host.key)].result
    return {} if result is None else result


def run(
    command: Command, plan: Plan, orders: Sequence[Order], alone: bool = False
) -> dict[str, Outcome[Data | Taken]]:
    """Create hosts, each once those that it requires are up. One that is ``alone`` may raise."""
    ours = {str(order.host.key) for order in orders if order.host.provider}
    tasks = []
    for order in orders:
        # Between other drivers' hosts, core's rules hold.
        requires = [name for name in order.requires if order.host.provider or name in ours]
        work = functools.partial(_create, command, plan, order, requires)
        tasks.append(Task(str(order.host.key), work, requires))
    workers = 0 if alone else command.workers
    if workers:
        command.master.events.prepare_for_workers()
    outcomes = batch.run(tasks, workers, on_failure=None if alone else log.error)
    for order in orders:
        command.job.failed |= outcomes[str(order.host.key)].status != "done"
        if order.host.provider:
            _note(command, plan, order.host, outcomes[str(order.host.key)])
    for outcome in outcomes.values() if alone else ():
        if outcome.status != "done":
            if not interrupts.pending():
                raise SaltCloudSystemExit(outcome.message)
            log.error("%s", outcome.message)
    interrupts.check()
    return outcomes


def _create(command: Command, plan: Plan, order: Order, requires: Sequence[str]) -> Data | Taken:
    host = order.host
    for name in requires:
        if name in plan.taken and (reason := _why_not_up(command, plan.taken[name])):
            raise Failure(f"{host.name} is skipped: it requires {name}, {reason}.")
    if host.name in plan.taken:
        return plan.taken[host.name]
    launch = plan.launches.get(host.name)
    if command.job.test:
        shown = {
            key: getattr(launch, key, None) for key in ("account_id", "region", "size", "image")
        }
        return {"test": True, "would": "create", "provider": host.vm["provider"]} | shown
    if command.workers and command.opts.get("map"):  # Workers cannot share the terminal.
        host = HostConfig(host.config, host.key, {"display_ssh_output": False} | host.vm)
    if launch:
        return create_command.run(command.master, host, launch, order.local_master)
    result = command.view().create(host.vm, local_master=order.local_master)
    error = result.get("Error") if isinstance(result, dict) else None
    if not result or (error and "No Deploy" not in str(error)):
        raise Failure(f"Failed to deploy {host.name}. {error or ''}".strip())
    if command.workers and isinstance(result, dict):
        result |= minion.start_action(host.config, host.name)
    return cast(Data, result)  # Such as saltify's, it may be a bare True.


def _why_not_up(command: Command, taken: Taken) -> str | None:
    instance = taken.found.instance
    if not taken.here:
        return f"whose name is taken by {taken.found}"
    if instance.state not in ("pending", "running"):
        return f"which is {instance.state}"
    record = command.master.launches.of_instance(instance)
    unfinished = record and not record.finished
    return "whose create did not finish. ec2xacct.apply finishes it" if unfinished else None


def _note(command: Command, plan: Plan, host: HostConfig, outcome: Outcome[Data | Taken]) -> None:
    if isinstance(outcome.result, Taken):
        _note_taken(command, host.name, outcome.result)
        return
    launch = plan.launches[host.name]
    if outcome.status == "lost":
        place = Place(launch.account_id, launch.region)
        command.master.events.failed(host.name, "create", outcome.message, place)
    status = {"done": "created", "lost": "failed"}.get(outcome.status, outcome.status)
    where = (host.ours.alias, launch.account_id, launch.region, (outcome.result or {}).get("id"))
    command.job.rows.append(Row(host.name, status, *where, outcome.seconds, outcome.message))


def shown(command: Command, outcome: Outcome[Data | Taken], trim: bool) -> Data:
    """Give a host's entry in a result. ``trim`` leaves out the deploy's arguments, as core does."""
    if outcome.result is None:
        return {"Error": outcome.message}
    if isinstance(outcome.result, Taken):
        return {"Message": str(outcome.result)}
    if not isinstance(outcome.result, dict):
        return outcome.result
    hidden = trim and not command.opts.get("show_deploy_args")
    shown = {k: v for k, v in outcome.result.items() if k != "deploy_kwargs" or not hidden}
    return dict(salt.utils.data.simple_types_filter(shown)) if command.workers else shown
