"""The text of ``ec2xacct.plan``."""

from saltext_ec2xacct.output import _hosts
from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.text import plain

_LABELS = {
    "create": "to create",
    "unfinished": "unfinished",
    "differs": "different",
    "replace": "to replace",
    "destroy": "to destroy",
    "kept": "kept",
    "as_configured": "as configured",
    "stray": "ended by --hard",
    "failed": "FAILED",
}


def write(report: Report) -> list[str]:
    strays = [row | {"status": "stray"} for row in report["destroy"]]
    lines = _hosts.listed([*report["hosts"], *strays], _LABELS, _explain)
    return [*lines, f"Saved to {plain(report['saved'])}."] if "saved" in report else lines


def _explain(row: Report) -> list[str]:
    if row["status"] == "create":
        return _hosts.launch(row)
    lines = _hosts.dropped(row)
    for found in row.get("differences", ()):
        left = found["setting"] in row.get("left", ())
        lines += _hosts.difference(found, "not in the plan: " if left else "")
    return lines + _hosts.replacement(row)
