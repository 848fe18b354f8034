"""``salt-run ec2xacct.plan``: how each host stands beside its settings. Changes nothing."""

from collections.abc import Collection

from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config import cloud_files
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import earlier_volumes
from saltext_ec2xacct.reconcile import execution
from saltext_ec2xacct.reconcile import flags
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile import saved_plans
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile import stacks
from saltext_ec2xacct.reconcile import steps
from saltext_ec2xacct.reconcile.results import Result
from saltext_ec2xacct.reconcile.saved_plans import SavedPlan
from saltext_ec2xacct.reconcile.selection import Selection
from saltext_ec2xacct.reconcile.steps import Act
from saltext_ec2xacct.reconcile.steps import Step

#: The acts that an unsaved plan shows, even without the flag that would allow them.
_SHOWN: tuple[Act, ...] = ("compare", "resize", "destroy")


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    detailed = flags.is_on(args, "detailed_exitcode")
    report = (_unsaved if args["save"] is None else _saved)(Master.of(cloud.config), args)
    if detailed and report["changes"] and not report["retcode"]:
        report["retcode"] = 2
    return report


def _unsaved(master: Master, args: arguments.Given) -> dict[str, object]:
    chosen, strays = selection.of_arguments(master.config, args, read_only=True), []
    if flags.is_on(args, "hard"):
        if chosen.rendered is None:
            raise ConfigError("hard=True needs map=FILE.")
        aliases = {host.ours.alias for host in chosen.hosts}
        strays = hard_maps.strays(master, chosen.rendered, aliases)
    rows = [row(step) for step in make(master, chosen, args, rehearsal=True, also=_SHOWN)]
    statuses, adopting = {one["status"] for one in rows}, any("adoption" in one for one in rows)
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
        "changes": bool(statuses - {"as_configured", "failed"} or strays or adopting),
        "retcode": int("failed" in statuses),
    }


def _saved(master: Master, args: arguments.Given) -> dict[str, object]:
    """Plan just as an apply with these arguments would, and save that unless a host would fail."""
    if flags.is_on(args, "hard"):
        raise ConfigError("save cannot have hard=True, which apply never does. Use stack=NAME.")
    path, master = saved_plans.make_room(args["save"]), saved_plans.exact(master)
    chosen = selection.of_arguments(master.config, args, read_only=True)
    done = stacks.destroys_last(make(master, chosen, args, rehearsal=True), execution.rehearse)
    report: dict[str, object] = {
        "hosts": [_saved_row(step, result) for step, result in done],
        "destroy": [],
        "changes": any(result.has_changes for _, result in done),
    }
    if any(result.verdict for _, result in done):
        return report | {"retcode": 1, "warnings": ["The plan is not saved, since it would fail."]}
    saved = SavedPlan.of(master, args, [(step, row(step)) for step, _ in done])
    saved_plans.write(path, saved)
    return report | {"retcode": 0, "saved": str(path), "plan": saved.id}


def _saved_row(step: Step, result: Result) -> dict[str, object]:
    """Give a host's row, which also tells the differences that the arguments leave."""
    own = row(step) | {"left": [difference.setting for difference in result.left]}
    if result.verdict and not step.verdict:
        own |= {"status": "failed", "error": result.message}
    return own


def make(
    master: Master,
    chosen: Selection,
    args: arguments.Given,
    rehearsal: bool,
    also: Collection[Act] = (),
) -> list[Step]:
    """Plan hosts for plan, apply or the state. A rehearsal waits for no other command."""
    allowed, picked = [*flags.allowed(args), *also], flags.picked(args, chosen.hosts)
    flags.batch(args)  # A plan must not be saved with a value that its apply would refuse.
    hosts = lookup.wanted(master, chosen.hosts, detail=True, wait=not rehearsal)
    search.warn_of_unused(hosts[0].sources.survey, {host.config.ours.alias for host in hosts})
    planned = steps.for_wanted(
        master,
        hosts,
        allowed,
        rehearsal=rehearsal,
        picked=picked,
        in_other_drivers=lambda: cloud_files.names_in_other_drivers(master.config),
    )
    for step in planned:
        config = step.host.config
        if "create" in step.acts and config.vm.get("make_master") is True:
            problem = ConfigError(f"{config.where} has make_master. Create it with salt-cloud.")
            step.refuse("failed", problem)
    new = {s.host.label: s for s in planned if rehearsal and s.launch and "create" in s.acts}
    for label, note in earlier_volumes.notes(master, [s.host for s in new.values()]).items():
        new[label].notes.append(note)
    if chosen.stack and chosen.rendered:
        planned += stacks.plan(master, chosen.stack, chosen.rendered, allowed)
    return planned


def row(step: Step) -> dict[str, object]:
    """Give a host's row in the report of a plan, which that of an apply builds on."""
    if step.unwanted:
        return stacks.row(step)
    host, failed = step.host, step.verdict not in (None, "skipped")
    instance = host.instance if host.status in ("live", "unfinished", "replacing") else None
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
        "choices": [one.row() for one in step.launch.choices] if step.launch and not failed else [],
        "ours": host.ours or instance is None,
        **({"adoption": step.adoption.row()} if step.adoption else {}),
        "differences": [difference.row() for difference in step.differences],
        "replacement": step.proposal and step.proposal.row(),
        "notes": [*notes(step), step.error] if step.verdict == "skipped" else notes(step),
        "error": step.error if failed else None,
    }


def notes(step: Step) -> list[str]:
    """Give what is worth knowing of a host, and is no difference."""
    if "recover" in step.acts:
        then = "finishes it, if its successor is well" if steps.goes_on(step) else "goes back"
        return [f"Its replacement has not ended. Apply {then}."]
    if step.inspection is None:
        return stacks.notes(step) if step.unwanted else list(step.notes)
    return [
        *(f"{found} has the same name." for found in step.host.namesakes),
        *([step.adoption.summary] if step.adoption else []),
        *step.inspection.notes,
    ]


def _status(step: Step) -> str:
    if "create" in step.acts:
        return "create"
    if "replace" in step.acts:
        return "replace"
    if step.host.status in ("unfinished", "replacing"):
        return "unfinished"
    return "differs" if step.differences else "as_configured"
