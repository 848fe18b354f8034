"""The text of ``ec2xacct.action``."""

import collections

from saltext_ec2xacct.output import _fleet
from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import plain


def write(report: Report) -> list[str]:
    rows, missed = report["instances"], len(report["failures"])
    results = collections.Counter(row["result"] for row in rows)
    tally = ", ".join(f"{number} {result}" for result, number in sorted(results.items()))
    summary = f"{report['action']}: {tally or 'no instances'}."
    if missed:
        summary += f" Nothing was done where the listing failed: {count(missed, 'failure')}."
    table = _fleet.rows(rows, [*_fleet.SUBJECT, "state", "result"], _notes)
    return [*table, *_fleet.failures(report), summary]


def _notes(row: Report) -> list[str]:
    tags = sorted(row.get("tags", {}).items())
    return [*beneath(row["reason"] or ""), *(f"    {plain(k)}={plain(v)}" for k, v in tags)]
