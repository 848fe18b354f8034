"""The text of ``ec2xacct.forget``."""

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.text import plain


def write(report: Report) -> list[str]:
    subject = f"the record of {report['name']}" if report["name"] else "the damaged record"
    key = f", and its minion key {report['minion_id']}" if report["minion_id"] else ""
    return [plain(f"{'Would remove' if report['test'] else 'Removed'} {subject}{key}.")]
