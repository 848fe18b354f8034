"""The text of ``ec2xacct.preflight``."""

from saltext_ec2xacct.output._layout import Report
from saltext_ec2xacct.output._layout import beneath
from saltext_ec2xacct.output._layout import count
from saltext_ec2xacct.text import table


def write(report: Report) -> list[str]:
    """List what needs attention, worst first, and count the rest."""
    columns = ("provider", "account_id", "region", "profile")
    # Places with one fault, such as an expired login, share the detail of the first.
    faults: dict[tuple[str, str], list[Report]] = {}
    for result in ("fail", "warn", "unknown"):
        for check in (row for row in report["checks"] if row["result"] == result):
            cause = check["detail"].replace(f"'{check['provider']}'", "")
            for key in ("account_id", "region"):
                cause = cause.replace(check[key] or "", "")
            faults.setdefault((result, cause), []).append(check)
    rows = [
        ["FAIL" if result == "fail" else result, *(check[key] for key in columns), check["check"]]
        for (result, _), checks in faults.items()
        for check in checks
    ]
    aligned = iter(table([["RESULT", "PROVIDER", "ACCOUNT", "REGION", "PROFILE", "CHECK"], *rows]))
    lines = [next(aligned)] if rows else []
    for checks in faults.values():
        lines += [*(next(aligned) for _ in checks), *beneath(checks[0]["detail"]), ""]
    providers = {row["provider"] for row in report["checks"]} - {None}
    sound = providers - {row["provider"] for row in report["checks"] if row["result"] != "pass"}
    summary = ", ".join(f"{number} {result}" for result, number in report["summary"].items())
    passed = f"{len(sound)} of {count(len(providers), 'provider')} passed every check."
    return [*lines, passed, f"Checks: {summary}."]
