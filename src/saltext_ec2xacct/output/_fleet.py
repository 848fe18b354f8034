"""What the reports on many accounts share."""

from collections.abc import Callable
from collections.abc import Sequence

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.text import plain
from saltext_ec2xacct.text import table

#: The keys of a row that say what it is about.
SUBJECT = ("name", "id", "provider", "account_id", "region")


def rows(
    items: Sequence[Report], keys: Sequence[str], notes: Callable[[Report], list[str]]
) -> list[str]:
    """Lay out a table of these keys, with each item's notes beneath its row."""
    if not items:
        return []
    heading = [key.removesuffix("_id").upper() for key in keys]
    first, *body = table([heading, *([item[key] for key in keys] for item in items)])
    lines = [first]
    for item, line in zip(items, body, strict=True):
        lines += [line, *notes(item)]
    return [*lines, ""]


def failures(report: Report) -> list[str]:
    """Name each place that did not answer, with the reason."""
    lines = []
    for failure in report["failures"]:
        place = (failure[key] for key in ("provider", "account_id", "region"))
        lines.append(f"FAILED: {plain(', '.join(filter(None, place)) or 'configuration')}")
        lines += beneath(failure["reason"])
    return lines
