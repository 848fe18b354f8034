"""Carries out ``-p``, ``cloud.profile`` and ``cloud.create``."""

import functools
import logging
from collections.abc import Sequence

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.config.cloud_files import main_file
from saltext_ec2xacct.config.cloud_files import names_in
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.lifecycle import creation
from saltext_ec2xacct.lifecycle.creation import Taken
from saltext_ec2xacct.runtime.batch import Outcome
from saltext_ec2xacct.saltcore import creating
from saltext_ec2xacct.saltcore import jobs
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.creating import Order
from saltext_ec2xacct.saltcore.jobs import Row

log = logging.getLogger(__name__)


def create(command: Command, vm_: Data, local_master: bool, **rest: object) -> object:
    """Create one host, for ``cloud.create`` or any other direct caller."""
    if not jobs.is_cli(command.opts) and "test" in vm_:
        vm_ = dict(vm_)
        command = command.rehearsing(jobs.is_test(vm_.pop("test")))
    host = HostConfig(command.config, vm_["name"], vm_)
    if not (host.provider or command.job.test):
        return command.original(command.mapper, vm_, local_master, **rest)
    idempotent = command.job.idempotent
    if command.job.several and not command.job.test:  # One's failure must not lose the others.
        plan = creating.prepare(command, [host], readopt=True)
        outcomes = creating.run(command, plan, [Order(host, local_master)])
        return creating.shown(command, outcomes[str(host.key)], trim=False)
    if idempotent and (place := _in_other_drivers(command).get(host.name)):
        message = f"{host.name} already exists under {place}."
        command.job.rows.append(Row(host.name, "name taken", message=message))
        return {}
    plan = creating.prepare(command, [host], readopt=not idempotent)
    result = plan.taken.get(host.name) or creating.run_alone(
        command, plan, Order(host, local_master)
    )
    if isinstance(result, Taken) and not idempotent:
        raise Failure(f"{result} Nothing was created.")
    return {} if isinstance(result, Taken) else result


def run_profile(command: Command, profile: str, names: object, vm_overrides: Data | None) -> Data:
    """Create hosts from a profile."""
    try:
        return _run_profile(command, profile, names, vm_overrides)
    finally:
        command.restore_providers()


def _run_profile(command: Command, profile: str, names: object, vm_overrides: Data | None) -> Data:
    if profile not in command.opts["profiles"]:
        message = why_undefined(command.config, profile)
        command.job.fail(message)
        return {"Error": message}
    keys, main = as_names(names), main_file(command.opts)
    if len(set(keys)) < len(keys):
        raise ConfigError("A name is given twice. Nothing was created.")
    # Salt 3006 takes overrides flat, and later ones by name, though their states send them flat.
    by_name = {k: v for k, v in (vm_overrides or {}).items() if k in keys and isinstance(v, dict)}
    flat = {k: v for k, v in (vm_overrides or {}).items() if k not in by_name}
    wanted = [
        host_configs.of_profile(
            command.config, profile, key, flat | by_name.get(key, {}) | {"name": key}, main
        )
        for key in keys
    ]
    if not any(host.provider for host in wanted) and not command.job.test:
        return _run_foreign_profile(command, wanted, profile, vm_overrides)
    elsewhere = _in_other_drivers(command)
    plan = creating.prepare(command, [host for host in wanted if host.name not in elsewhere])
    free = [Order(h) for h in wanted if h.name not in elsewhere and h.name not in plan.taken]
    alone = len(wanted) == 1 and not command.workers
    outcomes = creating.run(command, plan, free, alone)
    results: Data = {}
    for host in wanted:
        outcome = outcomes.get(str(host.key), Outcome("done", plan.taken.get(host.name)))
        if host.name in elsewhere:
            message = f"{host.name} already exists under {elsewhere[host.name]}"
            command.job.rows.append(Row(host.name, "name taken", message=message))
        elif isinstance(outcome.result, Taken):
            found = outcome.result.found
            message = f"{host.name} already exists under {found.aliases[0]}:{DRIVER}"
        else:
            results[host.key] = creating.shown(command, outcome, trim=True)
            if command.workers:
                failure = {} if outcome.status == "done" else results[host.key]
                started = f"VM being provisioned in parallel. PID: {outcome.pid}"
                results[host.key] = {"Provisioning": started} | failure
            continue
        log.error("%s", message)
        results[host.key] = {"Error": message}
    return results


def _in_other_drivers(command: Command) -> dict[str, str]:
    return names_in(command.others().map_providers_parallel())


def _run_foreign_profile(
    command: Command, wanted: Sequence[HostConfig], profile: str, vm_overrides: Data | None
) -> Data:
    """Leave another driver's hosts to core, which skips a name that is live in EC2 too."""
    ours: dict[str, Data] = {}
    for name, taken in creation.existing(command.master, wanted)[0].items():
        ours.setdefault(taken.found.aliases[0], {})[name] = {"id": taken.found.instance.id}
    listed = command.merged(command.others().map_providers_parallel(), ours)
    view = command.others(map_providers_parallel=functools.partial(dict, listed))
    return dict(command.original(view, profile, [host.key for host in wanted], vm_overrides))
