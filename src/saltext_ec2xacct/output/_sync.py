"""The text of ``ec2xacct.sync``."""

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import plain

#: What is said of each change, once it is made and in a rehearsal.
_WORDS = {
    "make": ("Made the store", "Would make the store"),
    "upload": ("Uploaded", "Would upload"),
    "accept": ("Accepted", "Would accept"),
    "replace": ("Replaced the retired key of", "Would replace the retired key of"),
    "remove": ("Removed", "Would remove"),
    "reject": ("Rejected", "Would reject"),
    "record_rejection": ("Recorded the rejection of", "Would record the rejection of"),
}


def write(report: Report) -> list[str]:
    changes = [("make", report["store"])] if report["made"] else []
    changes += [("upload", name) for name in report["uploaded"]]
    changes += [(row["change"], row["id"]) for row in report["keys"]]
    lines = [f"{_WORDS[change][report['test']]}: {plain(subject)}" for change, subject in changes]
    lines += [f"Left for the next run, as its name is held: {plain(one)}" for one in report["busy"]]
    for row in report["conflicts"]:
        lines += [f"CONFLICT: {plain(row['name'])}", *beneath(row["reason"])]
    made = count(len(changes), "change") + (" to make" if report["test"] else "")
    return [*lines, f"{made}, {count(len(report['conflicts']), 'conflict')}."]
