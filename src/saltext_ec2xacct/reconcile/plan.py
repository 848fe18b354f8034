"""``salt-run ec2xacct.plan``: how each host stands beside its settings. Changes nothing."""

from collections.abc import Collection
from collections.abc import Sequence

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config import cloud_files
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile import steps
from saltext_ec2xacct.reconcile.steps import Act
from saltext_ec2xacct.reconcile.steps import Step


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    hard = values.boolean(args["hard"], "hard")
    master, chosen = Master.of(cloud.config), selection.of_arguments(cloud.config, args)
    strays = []
    if hard:
        if chosen.rendered is None:
            raise ConfigError("hard=True needs map=FILE.")
        aliases = {host.ours.alias for host in chosen.hosts}
        strays = hard_maps.strays(master, chosen.rendered, aliases)
    allowed: list[Act] = ["create", "finish", "adopt", "update", "resize"]
    rows = [row(step) for step in make(master, chosen.hosts, allowed, rehearsal=True)]
    statuses = {one["status"] for one in rows}
    return {
        "hosts": rows,
        "destroy": [
            {
                "name": host.name,
                "provider": host.alias,
                "account_id": host.instance.account_id,
                "region": host.instance.region,
                "id": host.instance.id,
            }
            for host in strays
        ],
        "changes": bool(statuses - {"as_configured", "failed"} or strays),
        "retcode": int("failed" in statuses),
    }


def make(
    master: Master, configs: Sequence[HostConfig], allowed: Collection[Act], rehearsal: bool
) -> list[Step]:
    """Plan hosts for plan, apply or the state. A rehearsal waits for no other command."""
    hosts = lookup.wanted(master, configs, detail=True, wait=not rehearsal)
    search.warn_of_unused(hosts[0].sources.survey, {host.config.ours.alias for host in hosts})
    planned = steps.for_wanted(
        master,
        hosts,
        allowed,
        rehearsal=rehearsal,
        in_other_drivers=lambda: cloud_files.names_in_other_drivers(master.config),
    )
    for step in planned:
        config = step.host.config
        if "create" in step.acts and config.vm.get("make_master") is True:
            problem = ConfigError(f"{config.where} has make_master. Create it with salt-cloud.")
            step.refuse("failed", problem)
    return planned


def row(step: Step) -> dict[str, object]:
    """Give a host's row in the report of a plan, which that of an apply builds on."""
    host, failed = step.host, step.verdict not in (None, "skipped")
    instance = host.instance if host.status in ("live", "unfinished") else None
    subject = instance or (None if failed else step.launch)
    return {
        "name": host.name,
        "status": "failed" if failed else _status(step),
        "profile": host.profile,
        "provider": host.config.ours.alias,
        "account_id": subject and subject.account_id,
        "region": subject and subject.region,
        "id": instance and instance.id,
        "state": instance and instance.state,
        "size": subject and subject.size,
        "image": subject and subject.image,
        "ours": host.ours or instance is None,
        "differences": [difference.row() for difference in step.differences],
        "notes": [*notes(step), step.error] if step.verdict == "skipped" else notes(step),
        "error": step.error if failed else None,
    }


def notes(step: Step) -> list[str]:
    """Give what is worth knowing of a host that exists, and is no difference."""
    if step.inspection is None:
        return []
    return [
        *(f"{found} has the same name." for found in step.host.namesakes),
        *step.inspection.notes,
    ]


def _status(step: Step) -> str:
    if "create" in step.acts:
        return "create"
    if step.host.status == "unfinished":
        return "unfinished"
    return "differs" if step.differences else "as_configured"
