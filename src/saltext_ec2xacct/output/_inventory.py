"""The text of ``ec2xacct.inventory``."""

from saltext_ec2xacct.output import _fleet
from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import plain
from saltext_ec2xacct.text import table


def write(report: Report) -> list[str]:
    rows, failures = report["instances"], report["failures"]
    keys = ["name", "id", "state", "provider", "account_id", "region", "size"]
    keys += ["private_ip", "public_ip", "profile", "key"]
    heading = [key.removesuffix("_id").replace("_", " ").upper() for key in keys]
    body = [[*(row[key] for key in keys), "namesake" if row["namesake"] else ""] for row in rows]
    lines = [*table([[*heading, ""], *body]), ""] if rows else []
    for name, ids in report["namesakes"].items():
        lines.append(f"Namesakes: {plain(name)} is the name of {', '.join(ids)}.")
    lines += _fleet.failures(report)
    accounts = len({row["account_id"] for row in rows})
    total = f"{count(len(rows), 'instance')} in {count(accounts, 'account')}."
    incomplete = f" The list is incomplete: {count(len(failures), 'failure')}." if failures else ""
    return [*lines, total + incomplete]
