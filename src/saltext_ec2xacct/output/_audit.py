"""The text of ``ec2xacct.audit``."""

import collections

from saltext_ec2xacct.output import _fleet
from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import plain

_TALLIES = {"pruned": "pruned", "would prune": "to prune", "failed": "not pruned"}


def write(report: Report) -> list[str]:
    results = collections.Counter(row["result"] for row in report["pruned"])
    tally = [f"{count(results[key], 'host')} {w}" for key, w in _TALLIES.items() if results[key]]
    summary = ", ".join([*tally, count(len(report["findings"]), "finding")]) + "."
    if report["failures"]:
        summary += f" The audit is incomplete: {count(len(report['failures']), 'failure')}."
    return [
        *_fleet.rows(report["pruned"], ["result", *_fleet.SUBJECT], _pruning_notes),
        *_fleet.rows(report["findings"], ["kind", *_fleet.SUBJECT], _finding_notes),
        *_fleet.failures(report),
        summary,
    ]


def _pruning_notes(row: Report) -> list[str]:
    released = [f"Released {address['publicIp']}." for address in row.get("released_eips", ())]
    return beneath(row["reason"] or " ".join(released))


def _finding_notes(finding: Report) -> list[str]:
    command = [f"    $ {plain(finding['command'])}"] if finding["command"] else []
    return [*beneath(finding["detail"]), *command]
