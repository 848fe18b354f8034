"""The text of ``ec2xacct.policy``."""

import json

from saltext_ec2xacct.output._layout import Report


def write(report: Report) -> list[str]:
    if "document" in report:
        return [json.dumps(report["document"], indent=2)]
    sections = {
        "Permissions of the role in each account (document=role)": report["role"],
        "Trust policy of that role (document=trust)": report["trust"],
        "Policy of the master's own user or role (document=master)": report["master"],
        "Policy of whoever ec2_records' provider acts as (document=records)": report["records"],
        **{f"Policy of {arn}": document for arn, document in report["other_roles"].items()},
    }
    lines = []
    for title, document in sections.items():
        if document:
            lines += [f"# {title}", json.dumps(document, indent=2), ""]
    if report["cloudformation"]:
        lines.append("# document=cloudformation prints the role as a template for a StackSet.")
    return lines
