"""The text of ``ec2xacct.providers``."""

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import plain
from saltext_ec2xacct.text import table


def write(report: Report) -> list[str]:
    if "text" in report:
        return [report["text"]]
    changes = [
        [change, row["provider"], row["account_id"], row.get("name", "")]
        for change in ("added", "gone")
        for row in report[change]
    ]
    outcome = "is written" if report["changed"] else "is unchanged"
    left = [
        ["live", row["provider"], *(instance[key] for key in ("id", "name", "region", "state"))]
        for row in report["gone"]
        for instance in row["instances"] or ()
    ]
    return [
        *table(changes),
        *table(left),
        f"{plain(report['file'])} {outcome}: {count(len(report['accounts']), 'provider')}, "
        f"{len(report['added'])} added, {len(report['gone'])} gone.",
    ]
