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
from saltext_ec2xacct.reconcile.results import Result
from saltext_ec2xacct.saltcore import creating
from saltext_ec2xacct.saltcore import jobs
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names

log = logging.getLogger(__name__)


def create(command: Command, vm_: Data, local_master: bool, **rest: object) -> object:
    """Create one host, for ``cloud.create`` or any other direct caller."""
    if not jobs.is_cli(command.opts) and "test" in vm_:
        vm_ = dict(vm_)
        command = command.rehearsing(jobs.is_test(vm_.pop("test")))
    host = HostConfig(command.config, vm_["name"], vm_)
    if not (host.provider or command.job.test):
        return command.original(command.mapper, vm_, local_master, **rest)
    job = command.job
    # A state asks only that the host exists, in any driver, and so never adopts an instance again.
    elsewhere = functools.partial(_in_other_drivers, command) if job.idempotent else dict
    (step,) = creating.plan(command.master, [host], job.test, not job.idempotent, elsewhere)
    step.local_master = local_master
    several = job.several and not job.test  # One host's failure must not lose the others' results.
    (result,) = creating.run(command, [step], alone=not several)
    if several:
        return creating.shown(command, result, trim=False)
    if not (result.done or job.idempotent):
        raise Failure(f"{result.message} Nothing was created.")
    return result.data if result.done else {}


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
    # Overrides come as plain settings from Salt 3006 and the states, and otherwise by host's name.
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
    elsewhere = functools.partial(_in_other_drivers, command)
    steps = creating.plan(command.master, wanted, command.job.test, in_other_drivers=elsewhere)
    for step in steps:
        step.requires = ()  # Only a map orders its hosts.
    results = creating.run(command, steps, alone=len(wanted) == 1 and not command.workers)
    return {host.key: _shown(command, result) for host, result in zip(wanted, results, strict=True)}


def _shown(command: Command, result: Result) -> Data:
    """Give a host's entry as core's ``-p`` has it."""
    if result.status == "unchanged":
        message = f"{result.label} already exists under {result.alias}:{DRIVER}"
        log.error("%s", message)
        return {"Error": message}
    shown = creating.shown(command, result, trim=True)
    if command.workers and result.pid:
        started = f"VM being provisioned in parallel. PID: {result.pid}"
        return {"Provisioning": started} | (shown if result.verdict else {})
    return shown


def _in_other_drivers(command: Command) -> dict[str, str]:
    return names_in(command.others().map_providers_parallel())


def _run_foreign_profile(
    command: Command, wanted: Sequence[HostConfig], profile: str, vm_overrides: Data | None
) -> Data:
    """Leave another driver's hosts to core, which skips a name that is live in EC2 too."""
    ours: dict[str, Data] = {}
    for step in creating.plan(command.master, wanted):
        if step.host.found:
            ours.setdefault(step.host.alias, {})[step.host.name] = {"id": step.host.instance.id}
            command.job.note([Result.before(step)])
    listed = command.merged(command.others().map_providers_parallel(), ours)
    view = command.others(map_providers_parallel=functools.partial(dict, listed))
    return dict(command.original(view, profile, [host.key for host in wanted], vm_overrides))
