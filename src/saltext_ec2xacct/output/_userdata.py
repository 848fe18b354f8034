"""The text of ``ec2xacct.userdata``."""

from saltext_ec2xacct.output._layout import Report


def write(report: Report) -> list[str]:
    return [report["userdata"]]
