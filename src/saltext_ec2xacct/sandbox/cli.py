"""``ec2xacct-sandbox``: runs Salt's commands against the sandbox, and shows where calls landed."""

import collections
import functools
import itertools
import os
import pathlib
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.sandbox import guard
from saltext_ec2xacct.sandbox import options
from saltext_ec2xacct.sandbox.aws import AwsSandbox
from saltext_ec2xacct.sandbox.salt import EXAMPLE
from saltext_ec2xacct.sandbox.salt import SaltSandbox

_USAGE = """\
usage: ec2xacct-sandbox shell [-c DIR | --empty]
       ec2xacct-sandbox salt-cloud [-c DIR] ARGUMENTS [--then salt-cloud ARGUMENTS]...
       ec2xacct-sandbox demo

Runs Salt against an imitation of AWS on loopback, and then lists the calls that each account
received. The accounts start empty and last for this run. No real host is touched.

shell       Opens a shell in which salt-cloud, salt-run, salt-call and aws work, with an
            organisation. It has an example configuration, a copy of DIR's, or none.
salt-cloud  Runs each line with a copy of the ec2 providers and profiles in DIR (default
            /etc/salt). A line may also be salt-run. The first that fails ends the run.
demo        Plans and launches the example's map, refuses a doubtful destroy, and mends a drift."""

_PROGRAMS = ("salt-cloud", "salt-run")
#: Salt 3008's commands do not close their own Runner and MasterMinion, and warn of it each time.
_QUIETER = {"salt.minion": "error", "salt.runner": "error"}

#: Does its work in the sandbox, and gives the exit status.
Task = Callable[[SaltSandbox], int]


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[-1:] in (["-h"], ["--help"]) and arguments[:-1] in ([], ["shell"], ["demo"]):
        print(_USAGE)
        return 0
    try:
        task = _parse(arguments)
    except ConfigError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    if task is None:
        print(_USAGE, file=sys.stderr)
        return 2
    return _run(task)


def _parse(arguments: list[str]) -> Task | None:
    """Give what the arguments ask for, or None if they do not fit the usage."""
    folders, words = options.without_config_dir(arguments)
    if len(folders) > 1 or "" in folders:
        return None
    source = pathlib.Path(folders.pop()).absolute() if folders else None
    if words == ["shell"]:
        return functools.partial(_shell, source or EXAMPLE)
    if words == ["shell", "--empty"] and not source:
        return functools.partial(_shell, None)
    if words == ["demo"] and not source:
        return _demo
    groups = itertools.groupby(words, "--then".__eq__)
    lines = [list(line) for is_separator, line in groups if not is_separator]
    if len(lines) != words.count("--then") + 1 or any(line[0] not in _PROGRAMS for line in lines):
        return None
    options.refuse_real_effects(words)
    source = source or pathlib.Path(os.environ.get("SALT_CONFIG_DIR", "/etc/salt")).absolute()
    return functools.partial(_lines, source, lines)


def _run(task: Task) -> int:
    # Salt may look up names as it is imported, so the guard comes first.
    guard.install()
    from salt.exceptions import SaltException

    # The scratch copy may hold secrets, so it is removed when the terminal closes too.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with (
            AwsSandbox() as aws,
            tempfile.TemporaryDirectory(prefix="sandbox-") as root,
            SaltSandbox(aws, root) as scratch,
        ):
            for file in ("cloud", "master"):
                scratch.configure(file, log_granular_levels=_QUIETER)
            status = task(scratch)
            print(f"\n{_table(aws, brief=task is _demo)}", file=sys.stderr)
            return status
    except (Failure, ImportError, OSError, SaltException) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _shell(source: pathlib.Path | None, scratch: SaltSandbox) -> int:
    from saltext_ec2xacct.sandbox import shell

    return shell.run(scratch, source)


def _demo(scratch: SaltSandbox) -> int:
    from saltext_ec2xacct.sandbox import demo

    return demo.run(scratch)


def _lines(source: pathlib.Path, lines: list[list[str]], scratch: SaltSandbox) -> int:
    """Run the lines until one fails."""
    from saltext_ec2xacct.sandbox import rehearsal

    environment = scratch.environment() | rehearsal.prepare(source, scratch)
    for line in lines:
        print(f"\n$ {shlex.join(line)}", file=sys.stderr, flush=True)
        # Salt takes the last -c, so ours wins over any that was not recognised.
        command = [*scratch.command(*line), "-c", str(scratch.config_dir)]
        if status := subprocess.call(command, env=environment):
            return status
    return 0


def _table(aws: AwsSandbox, brief: bool) -> str:
    """Count the calls. A ``brief`` table has one row for all of EC2's reads, and no dry runs."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for call in aws.calls():
        action = "Describe*" if brief and call.action.startswith("Describe") else call.action
        if not (brief and call.outcome == "DryRunOperation"):
            counts[f"{call.service}:{action}", call.account] += 1
    if not counts:
        return "No call reached AWS."
    accounts = sorted({account for _, account in counts})
    headings = [account + " (master)" * (account == aws.master_account) for account in accounts]
    rows = [["Calls by account", *headings]] + [
        [action, *(str(counts[action, account] or "-") for account in accounts)]
        for action in sorted({action for action, _ in counts})
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
