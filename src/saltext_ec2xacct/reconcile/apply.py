"""``salt-run ec2xacct.apply``: carries a plan out. It never destroys, replaces or shrinks."""

import logging
from collections.abc import Sequence

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import minion
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import execution
from saltext_ec2xacct.reconcile import plan
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile.results import Result
from saltext_ec2xacct.reconcile.steps import Act
from saltext_ec2xacct.reconcile.steps import Refused
from saltext_ec2xacct.reconcile.steps import Step
from saltext_ec2xacct.runtime import interrupts

log = logging.getLogger(__name__)

#: Salt's deploy reads these, which only salt-cloud's command line gives a default.
_DEPLOY_OPTIONS = {"keep_tmp": False, "show_deploy_args": False, "script_args": ""}
#: The acts that only an argument allows.
_ON_REQUEST: dict[str, Act] = {"adopt": "adopt", "allow_stop": "resize"}


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    chosen = selection.of_arguments(cloud.config, args)
    done = carry_out(cloud.config, chosen.hosts, args)
    return {
        "hosts": [row(step, result) for step, result in done],
        "test": values.boolean(args["test"], "test"),
        "changes": any(result.has_changes for _, result in done),
        "retcode": int(any(result.verdict for _, result in done)),
    }


def row(step: Step, result: Result) -> dict[str, object]:
    planned = plan.row(step)
    sizes = {found.setting: found.new for found in result.changed if found.how == "stop"}
    return planned | {
        **sizes,
        "status": "failed" if result.verdict not in (None, "skipped") else result.status,
        "id": result.instance_id if result.done else planned["id"],
        "ours": planned["ours"] or "adopt" in result.done,
        "applied": [difference.row() for difference in result.changed],
        "differences": [difference.row() for difference in result.left],
        "notes": plan.notes(step),
        "error": result.message if result.verdict else None,
    }


def carry_out(
    config: CloudConfig, hosts: Sequence[HostConfig], args: arguments.Given
) -> list[tuple[Step, Result]]:
    """Plan these hosts and apply that. A mistake in any one's settings stops it all."""
    master, test = Master.of(config), values.boolean(args["test"], "test")
    allowed: list[Act] = ["create", "finish", "update"]
    allowed += (act for flag, act in _ON_REQUEST.items() if values.boolean(args[flag], flag))
    steps = plan.make(master, hosts, allowed, rehearsal=test)
    if mistaken := [step for step in steps if step.invalid]:
        raise Refused(mistaken, "changed")
    if test:
        return list(zip(steps, execution.rehearse(steps), strict=True))
    most = values.integer(
        config.opts.get("pool_size") or config.concurrency, "Cloud option pool_size", 1
    )
    busy = [step for step in steps if step.acts and step.acts != ["resize"] and not step.verdict]
    workers = most if most > 1 and len(busy) > 1 else 0
    config.opts.update({**_DEPLOY_OPTIONS, **config.opts, "parallel": bool(workers)})
    for step in busy:
        _prepare_deploy(step)
    with interrupts.caught():
        results = execution.run(master, steps, workers)
    return list(zip(steps, results, strict=True))


def _prepare_deploy(step: Step) -> None:
    """Keep a deploy off the terminal, and away from an adopted minion that answers already."""
    config, settings = step.host.config, {"display_ssh_output": False}
    adopting = "create" in step.acts and config.layered.get("instance_id")
    if adopting and minion.answers(config.config, config.minion_id):
        settings["deploy"] = False
    step.configure(config.vm | settings)
