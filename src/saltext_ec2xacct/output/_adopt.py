"""The text of ``ec2xacct.adopt``."""

import collections

from saltext_ec2xacct.output import _fleet
from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.output._layout import count

_COLUMNS = ["name", "id", "provider", "profile", "result", "minion_id", "evidence"]


def write(report: Report) -> list[str]:
    rows, missed = report["hosts"], len(report["failures"])
    results = collections.Counter(row["result"].replace("would", "to") for row in rows)
    tally = ", ".join(f"{number} {result}" for result, number in sorted(results.items()))
    summary = f"{tally or 'No hosts'}."
    if missed:
        summary += f" Nothing was adopted where the listing failed: {count(missed, 'failure')}."
    return [*_fleet.rows(rows, _COLUMNS, _notes), *_fleet.failures(report), summary]


def _notes(row: Report) -> list[str]:
    if row["result"] not in ("adopted", "would adopt"):
        return beneath(row["reason"] or "")
    notes = []
    if not row["minion_id"]:
        notes.append(
            "No key is accepted for it, so it gets no pillar. Once one is, adopt it again."
        )
    elif row["key_by"] not in (None, "name"):
        notes.append(f"Its key was found by the {row['key_by']}.")
    if row["volumes"]:
        notes.append(f"Its volumes: {', '.join(row['volumes'])}.")
    if not row["profile"]:
        notes.append("Its profile is not known. To record that and its volumes, adopt its map.")
    return beneath(" ".join(notes))
