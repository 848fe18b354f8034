"""The command: asks, and then runs the suite or sweeps up after it."""

import argparse
import os
import re
import secrets
import shlex
import sys
from collections.abc import Callable
from collections.abc import Sequence

from botocore.exceptions import BotoCoreError
from botocore.exceptions import ClientError

from acceptance import report
from acceptance import suite
from acceptance import sweep
from acceptance.accounts import RUN_TAG
from acceptance.accounts import Account
from acceptance.sites import other_size
from acceptance.suite import say
from saltext_ec2xacct import text

_PROGRAM = "scripts/acceptance"
_WARNING = """\
Run {run_id} will make these in each, and you pay for them:

  a VPC with a subnet, an internet gateway, a route table and security groups that let nothing in
  up to twenty instances, two running at a time: {size}, but for two {other_size} and a t2.nano
  their disks and public addresses, a launch template, and a few interfaces, addresses and volumes
  in the first, a bucket whose name has the run's id, with a few small objects

All else will have the tag {tag}={run_id}, and nothing without it is changed.
All is removed at the end, even after a failure or Ctrl-C. If the run is killed, remove it with:

  {sweep}
"""


def _shaped(pattern: str, example: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise argparse.ArgumentTypeError(f"{value!r} is not of the form {example}")
        return value

    return check


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    role = _shaped(r"arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+", "arn:aws:iam::111122223333:role/NAME")
    common.add_argument("roles", nargs=2, type=role, metavar="ROLE_ARN", help="one in each account")
    common.add_argument("region", type=_shaped(r"[a-z]+(-[a-z]+)+-\d+", "eu-west-1"))
    common.add_argument("--external-id", help="if the roles ask for one")
    common.add_argument(
        "--lag",
        type=float,
        default=15,
        metavar="SECONDS",
        help="how long AWS may take to show a change (default: 15)",
    )
    parser = argparse.ArgumentParser(_PROGRAM, description="Tests the driver in two AWS accounts.")
    actions = parser.add_subparsers(dest="action", required=True)
    run = actions.add_parser("run", parents=[common], help="run the checks, which costs money")
    run.add_argument("--size", default="t3.nano", help="an x86 Nitro type (default: t3.nano)")
    run.add_argument(
        "--only",
        action="append",
        metavar="PREFIX",
        help=f"run the checks whose names start so: {', '.join(suite.NAMES)}",
    )
    tidy = actions.add_parser("sweep", parents=[common], help="remove what a killed run left")
    tidy.add_argument("--run", type=_shaped("[0-9a-f]{8}", "1a2b3c4d"), help="default: every run")
    return parser


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    accounts = [
        Account(alias, role, args.region, args.external_id)
        for alias, role in zip(("first", "second"), args.roles, strict=True)
    ]
    if accounts[0].id == accounts[1].id:
        parser.error("the roles are in one account. Give one in each of two.")
    if not 0 <= args.lag <= 600:
        parser.error("--lag must be from 0 to 600.")
    for prefix in getattr(args, "only", None) or ():
        if not any(name.startswith(prefix) for name in suite.NAMES):
            parser.error(f"no check's name starts with {prefix!r}. See run --help.")
    rows = [(one.alias, one.id, one.region, one.role_arn.partition("/")[2]) for one in accounts]
    say("\n".join([*text.table([("Account", "Id", "Region", "Role"), *rows]), ""]))
    try:
        return (_run if args.action == "run" else _sweep)(accounts, args)
    except (BotoCoreError, ClientError) as error:
        say(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def _agreed(question: str) -> bool:
    say(f"{question} Type yes:", end=" ")
    if sys.stdin.readline().strip().lower() == "yes":
        return True
    say("Nothing was changed.")
    return False


def _run(accounts: Sequence[Account], args: argparse.Namespace) -> int:
    run_id = secrets.token_hex(4)
    words = [_PROGRAM, "sweep", *args.roles, args.region, "--run", run_id]
    command = shlex.join(words + ["--external-id", "ID"] * bool(args.external_id))
    sizes = {"size": args.size, "other_size": other_size(args.size)}
    say(_WARNING.format(**sizes, run_id=run_id, tag=RUN_TAG, sweep=command))
    if not _agreed("Go ahead?"):
        return 1
    chosen = [name for name in suite.NAMES if name.startswith(tuple(args.only or [""]))]
    private = [args.external_id, os.environ.get("AWS_PROFILE"), os.path.expanduser("~")]
    private += (role.rpartition("/")[2] for role in args.roles)
    findings = report.Report(run_id, args.region, args.size, chosen, [*filter(None, private)])
    suite.run(accounts, findings, args.lag)
    if findings.left:
        say(f"Some things are left, and may cost money. Remove them with:\n\n  {command}")
    say("\nThis report names no account or secret. Paste it into a bug report:\n")
    print(findings)
    return findings.status


def _sweep(accounts: Sequence[Account], args: argparse.Namespace) -> int:
    found = [one for one in sweep.find(accounts) if args.run in (None, one.run_id)]
    left = {}
    if found:
        rows = [(one.run_id, one.account.alias, one.kind.name, one.id) for one in found]
        say("\n".join([*text.table([("Run", "Account", "Kind", "Id"), *rows]), ""]))
        if not _agreed("Remove all that these runs made, even if one is still going?"):
            return 1
        left = sweep.remove(accounts, {one.run_id for one in found}, args.lag)
    print(*report.leftovers(left), sep="\n")
    return int(bool(left))


if __name__ == "__main__":
    sys.exit(main())
