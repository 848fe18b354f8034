"""The state ``ec2xacct.present``: an apply for one host."""

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.reconcile import apply
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile.apply import Result
from saltext_ec2xacct.runtime import failures

_OBSTACLES = {"stop": "needs allow_stop: True", "new_instance": "needs a new instance"}


def run(opts: Document, args: arguments.Given, overrides: Document) -> dict[str, object]:
    """Give the state's return."""
    try:
        options, config = apply.Options.of(args), CloudFiles.beside(opts).config
        config.check_providers()
        name, profile = (values.text(args[key], key) for key in ("name", "profile"))
        hosts = selection.of_profile(config, profile, [name], overrides)
        (result,) = apply.carry_out(config, hosts, options)
    except Exception as error:  # Salt would answer with a traceback.
        comment = failures.describe(error)
        return {"name": args["name"], "result": False, "changes": {}, "comment": comment}
    left = _left(result)
    if result.changed:
        summary = f"{name} {'would be' if options.test else 'is'} {result.status}."
    else:
        summary = f"{name} is {'unchanged' if left else 'as configured'}."
    return {
        "name": args["name"],
        "result": False if result.error else None if options.test and result.changed else True,
        "changes": _changes(result),
        "comment": "\n".join([result.error or summary, *left, *result.plan.notes]),
        **({"warnings": left} if left else {}),
    }


def _changes(result: Result) -> dict[str, object]:
    done = result.done
    changes: dict[str, object] = {d.setting: {"old": d.old, "new": d.new} for d in done.changed}
    if done.created:
        row = result.row()
        shown = {key: row[key] for key in ("id", "account_id", "region", "size", "image")}
        changes["instance"] = {"old": None, "new": values.without_unset(shown)}
    for key, happened in (("finished", done.finished), ("adopted", done.adopted)):
        if happened:
            changes[key] = {"old": False, "new": True}
    return changes


def _left(result: Result) -> list[str]:
    """Say what is not as configured, and why it stays so."""
    name, lines = result.plan.host.name, []
    if not (result.plan.ours or result.done.adopted):
        lines.append(f"This master did not launch {name}, so it is changed only with adopt: True.")
    for difference in result.done.left:
        obstacle = None if difference.refused else _OBSTACLES.get(difference.how)
        old, new = difference.old, difference.new
        line = f"{name}: {difference.setting} from {old} to {new} {obstacle or 'is not applied'}."
        lines.append(f"{line} {difference.note}".rstrip())
    return lines
