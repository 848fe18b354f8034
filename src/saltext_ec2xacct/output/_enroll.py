"""The text of ``ec2xacct.enroll``."""

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.text import plain


def write(report: Report) -> list[str]:
    accepted, pending = report["accepted"], report["pending"]
    verb = "Would accept" if report["test"] else "Accepted"
    lines = [
        f"{verb}: {plain(row['id'])} (account {row['account_id']}, {row['region']})"
        for row in accepted
    ]
    for row in pending:
        lines.append(f"{'Pending' if row['checked'] else 'FAILED'}: {plain(row['id'])}")
        lines += beneath(row["reason"])
    outcome = "to accept" if report["test"] else "accepted"
    return [*lines, f"{len(accepted)} {outcome}, {len(pending)} pending."]
