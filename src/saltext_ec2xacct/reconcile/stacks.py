"""Scaling down: the hosts of a stack that its map no longer names."""

import collections
import dataclasses
import logging
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.ec2 import parts
from saltext_ec2xacct.fleet import survey
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile import steps as planner
from saltext_ec2xacct.reconcile.hard_maps import Map
from saltext_ec2xacct.reconcile.results import Result
from saltext_ec2xacct.reconcile.steps import Act
from saltext_ec2xacct.reconcile.steps import Step
from saltext_ec2xacct.runtime import interrupts

log = logging.getLogger(__name__)


def plan(master: Master, stack: str, whole_map: Map, allowed: Collection[Act]) -> list[Step]:
    """Give a step for each host that the map has dropped. It has no act unless that is allowed."""
    hosts = _dropped(master, stack, whole_map)
    steps = planner.for_unwanted(hosts)
    obstacle = _obstacle(master.config, whole_map, hosts[0].sources.survey) if hosts else ""
    for step in steps:
        if problem := _problem(master.config, step.host):
            step.refuse("failed", problem)
        if "destroy" not in allowed:
            step.acts = []
        elif obstacle and not step.verdict:
            _skip(step, obstacle)
    return steps


def _dropped(master: Master, stack: str, whole_map: Map) -> list[Host]:
    mapped, known = hard_maps.names_in(whole_map), lookup.sources(master)
    records = [
        record
        for record in known.records.of_stack(stack)
        if mapped.isdisjoint([record.name, record.instance_id])
    ]
    names = collections.Counter(record.name for record in records)
    regions = master.config.usual_regions()
    listed = search.find(master.config, sorted(names), also=regions, detail=True)
    known = lookup.with_survey(known, listed, records, set(names))
    hosts, own_machine = [], hard_maps.this_machine() if records else set()
    for record in sorted(records, key=lambda record: (record.name, record.launched_at)):
        host = join.of_record(known, record)
        if reason := _reason_to_spare(host, stack, own_machine):
            log.warning("Stack %s spares %s, %s: %s.", stack, record.name, host.found, reason)
            continue
        # A name has several records if its instance ended outside Salt and the host was created
        # again. Those go by their ids, so that each has a label of its own.
        label = record.name if names[record.name] == 1 else record.instance_id or record.id
        config = dataclasses.replace(host.config, stack=stack)
        hosts.append(dataclasses.replace(host, label=label, config=config))
    return hosts


def _reason_to_spare(host: Host, stack: str, own_machine: Collection[str]) -> str | None:
    if host.status not in ("live", "unfinished", "replacing"):
        return None
    if host.stack != stack:
        return f"it has been renamed to {host.instance.name}"
    return hard_maps.reason_to_spare(host, True, own_machine)


def _problem(config: CloudConfig, host: Host) -> str:
    """Say why it is not known whether a dropped host can be destroyed."""
    own = config.providers.get(host.record.alias) if host.record else None
    if own and not own.enabled:  # Another provider may reach its account, and must not stand in.
        return (
            f"{host.name} is no longer in the map, but its provider '{own.alias}' is not enabled. "
            "Enable it, or give the host up with ec2xacct.forget."
        )
    return "" if host.found else host.problem


def _obstacle(config: CloudConfig, whole_map: Map, listed: survey.Survey) -> str:
    """Say why the hosts that are to stay may not all be there, whichever the command selected."""
    used = [host.ours for host in host_configs.of_map(config, whole_map) if host.provider]
    if disabled := sorted({provider.alias for provider in used if not provider.enabled}):
        return f"the map has hosts in '{disabled[0]}', which is not enabled"
    if missed := listed.missed({provider.alias for provider in used}):
        return f"the map has hosts in '{missed[0].alias}', which did not answer"
    return ""


def _skip(step: Step, reason: str) -> None:
    step.refuse("skipped", f"{step.host.name} is not destroyed: {reason}.")


def destroys_last(
    steps: Sequence[Step], run: Callable[[Sequence[Step]], list[Result]]
) -> list[tuple[Step, Result]]:
    """Run the wanted hosts' steps, and then the destroys if nothing has failed."""
    wanted = [step for step in steps if not step.unwanted]
    dropped = [step for step in steps if step.unwanted]
    results = run(wanted)
    failed = [result.label for result in results if result.verdict]
    failed += (step.host.label for step in dropped if step.verdict)
    for step in (step for step in dropped if step.acts and not step.verdict):
        if interrupts.pending():
            _skip(step, "the command was interrupted")
        elif failed:
            _skip(step, f"{failed[0]} failed")
    results += run(dropped) if dropped else []
    return list(zip([*wanted, *dropped], results, strict=True))


def notes(step: Step) -> list[str]:
    """Say what the destroy of a dropped host amounts to."""
    if step.host.status == "ended":
        return ["Its instance has ended already. A destroy removes its key and its record."]
    volumes = ", ".join(deleted_volumes(step))
    return [f"Its destroy deletes {volumes}."] if volumes else []


def deleted_volumes(step: Step) -> list[str]:
    """Name the data volumes that end with a dropped host. A half-replaced host keeps them all."""
    if step.host.status not in ("live", "unfinished"):
        return []
    held = parts.of_kind(parts.attached(step.host.instance), "volume")
    return [str(volume) for volume in held if volume.ends_with_instance]


def row(step: Step) -> dict[str, object]:
    """Give a dropped host's row in the report of a plan. Its provider may be gone."""
    host, record = step.host, step.host.record
    assert record
    failed, instance = step.verdict == "failed", host.found and host.instance
    return {
        "name": host.name,
        "status": "failed" if failed else "destroy" if step.acts else "kept",
        "profile": record.profile,
        "provider": host.alias if host.found else record.alias,
        "account_id": record.account_id,
        "region": record.region,
        "id": (instance and instance.id) or record.instance_id,
        "state": instance and instance.state,
        "size": (instance and instance.size) or None,
        "image": (instance and instance.image) or None,
        "ours": True,
        "differences": [],
        "notes": [*notes(step), step.error] if step.verdict == "skipped" else notes(step),
        "error": step.error if failed else None,
    }
