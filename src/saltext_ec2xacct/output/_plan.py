"""Private. The text of ``ec2xacct.plan``."""

from saltext_ec2xacct.output import _hosts
from saltext_ec2xacct.output._layout import Report

_LABELS = {
    "create": "to create",
    "unfinished": "unfinished",
    "differs": "different",
    "replace": "to replace",
    "destroy": "to destroy",
    "as_configured": "as configured",
    "stray": "ended by --hard",
    "failed": "FAILED",
}


def write(report: Report) -> list[str]:
    strays = [row | {"status": "stray"} for row in report["destroy"]]
    return _hosts.listed([*report["hosts"], *strays], _LABELS, _explain)


def _explain(row: Report) -> list[str]:
    if row["status"] == "create":
        return _hosts.launch(row)
    return [line for found in row.get("differences", ()) for line in _hosts.difference(found)]
