"""``ec2xacct-sandbox``: runs salt-cloud lines against the sandbox, and shows where calls landed."""

import collections
import os
import pathlib
import re
import shlex
import subprocess
import sys
import tempfile

from saltext_ec2xacct.sandbox import guard
from saltext_ec2xacct.sandbox.aws import AwsSandbox
from saltext_ec2xacct.sandbox.salt import SaltSandbox

_USAGE = """\
usage: ec2xacct-sandbox demo
       ec2xacct-sandbox salt-cloud [-c DIR] ARGUMENTS [--then salt-cloud ARGUMENTS]...

Runs each line against an imitation of AWS on loopback, with a copy of the ec2 providers and
profiles in DIR (default /etc/salt), and then lists the calls that each account received.
The accounts start empty and last for this run. Nothing is deployed. A line may also be salt-run.
The first line that fails ends the run, and gives the exit status."""

_PROGRAMS = ("salt-cloud", "salt-run")
#: These act on the machine itself: its keyring, its deploy scripts, or a host that exists.
_REFUSED = ("--set-password", "--update-bootstrap", "--bootstrap")
#: Short options that take no value, which optparse lets others follow, as in ``-yc DIR``.
_SWITCHES = "-[dkyFHPQS]*"
_EXAMPLE = pathlib.Path(__file__).with_name("example")
_DEMO = (
    "salt-cloud -y -m web.map",
    "salt-cloud -Q --out=yaml",
    "salt-cloud -y -a set_tags web-prod-1 tier=gold --out=yaml",
    "salt-cloud -y -d -m web.map --out=yaml",
)


def main() -> int:
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if arguments == ["demo"]:
        return _run(_EXAMPLE, [shlex.split(line) for line in _DEMO], _EXAMPLE, silent=1)
    folders, lines = _split(arguments)
    if len(folders) > 1 or not all(line and line[0] in _PROGRAMS for line in lines):
        print(_USAGE, file=sys.stderr)
        return 2
    if refused := [word for line in lines for word in line if _is_refused(word)]:
        print(f"Error: {refused[0]} would act outside the sandbox. Leave it out.", file=sys.stderr)
        return 2
    source = folders.pop() if folders else os.environ.get("SALT_CONFIG_DIR", "/etc/salt")
    return _run(pathlib.Path(source).absolute(), lines, pathlib.Path.cwd())


def _split(arguments: list[str]) -> tuple[set[str], list[list[str]]]:
    """The configuration directories that were named, and the lines without them."""
    folders: set[str] = set()
    lines: list[list[str]] = [[]]
    remaining = iter(arguments)
    for argument in remaining:
        option, equals, value = argument.partition("=")
        if argument == "--then":
            lines.append([])
        # optparse takes any prefix of a long option, and a short one joined to its value.
        elif len(option) > 4 and "--config-dir".startswith(option):
            folders.add(value if equals else next(remaining, ""))
        elif short := re.fullmatch(f"({_SWITCHES})c(.*)", argument):
            folders.add(short[2] or next(remaining, ""))
            if short[1] != "-":
                lines[-1].append(short[1])
        else:
            lines[-1].append(argument)
    return folders, lines


def _is_refused(argument: str) -> bool:
    option = argument.partition("=")[0]
    if option.startswith("--"):
        return option != "--" and any(one.startswith(option) for one in _REFUSED)
    return re.match(f"{_SWITCHES}[bu]", argument) is not None


def _run(
    source: pathlib.Path, lines: list[list[str]], folder: pathlib.Path, silent: int = 0
) -> int:
    """The first ``silent`` lines show only their errors: a create prints 150 lines a host."""
    guard.install()
    from salt.exceptions import SaltException

    from saltext_ec2xacct.errors import Failure
    from saltext_ec2xacct.sandbox import rehearsal

    try:
        with (
            AwsSandbox() as aws,
            tempfile.TemporaryDirectory() as root,
            SaltSandbox(aws, root) as scratch,
        ):
            environment = scratch.environment() | rehearsal.prepare(source, scratch)
            status = 0
            for number, line in enumerate(lines):
                stdout, shown = (
                    (subprocess.DEVNULL, " >/dev/null") if number < silent else (None, "")
                )
                print(f"\n$ {shlex.join(line)}{shown}", file=sys.stderr, flush=True)
                # Salt takes the last -c, so ours wins over any that _split did not see.
                command = [*scratch.command(*line), "-c", str(scratch.config_dir)]
                status = subprocess.call(command, env=environment, cwd=folder, stdout=stdout)
                if status:
                    break
            print(f"\n{_table(aws)}", file=sys.stderr)
            return status
    except (Failure, ImportError, OSError, SaltException) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _table(aws: AwsSandbox) -> str:
    counts = collections.Counter(
        (f"{call.service}:{call.action}", call.account) for call in aws.calls()
    )
    if not counts:
        return "No call reached AWS."
    accounts = sorted({account for _, account in counts})
    headings = [f"{one} (master)" if one == aws.master_account else one for one in accounts]
    rows = [["Calls by account", *headings]] + [
        [action, *(str(counts[action, account] or "-") for account in accounts)]
        for action in sorted({action for action, _ in counts})
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
