"""Runs the checks in a VPC in each account, and cleans up whatever happens."""

import contextlib
import functools
import inspect
import sys
import tempfile
import time
from collections.abc import Callable
from collections.abc import Sequence

from acceptance import beliefs
from acceptance import buckets
from acceptance import commands
from acceptance import sweep
from acceptance import transitions
from acceptance.accounts import Account
from acceptance.expecting import Skipped
from acceptance.expecting import Unmet
from acceptance.master import Master
from acceptance.report import Report
from acceptance.sites import Site
from acceptance.specimens import Specimens
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.sandbox.salt import ScratchSalt

_BELIEFS = (*beliefs.CHECKS, *transitions.CHECKS, *buckets.CHECKS)
NAMES = [check.__name__ for check in (*commands.CHECKS, *_BELIEFS)]


def say(message: str, end: str = "\n") -> None:
    """Show progress. A terminal that has closed must not stop the clean-up."""
    with contextlib.suppress(OSError):
        print(message, end=end, file=sys.stderr, flush=True)


def run(accounts: Sequence[Account], report: Report, lag: float) -> None:
    """Run the report's chosen checks, and fill it in."""
    interrupts.catch()
    reached = False
    try:
        reached = _attempt("roles", functools.partial(_reach, accounts, report), report)
        if reached:
            _attempt("set-up", functools.partial(_check_all, accounts, report, lag), report)
    except interrupts.Interrupted:
        report.interrupted = True
    finally:
        if reached:
            with interrupts.held():
                say("Cleaning up, which takes some minutes. Ctrl-C does not stop it.")
                report.left = sweep.remove(accounts, [report.run_id], lag)


def _reach(accounts: Sequence[Account], report: Report) -> None:
    """Prove that a sweep can list both accounts, before anything is made in either."""
    sweep.find(accounts)
    is_aws = any(word in accounts[0].ec2.meta.endpoint_url for word in (".amazonaws.", ".aws"))
    report.endpoint = "AWS" if is_aws else "an endpoint that is not AWS's"


def _check_all(accounts: Sequence[Account], report: Report, lag: float) -> None:
    say("Making the networks.")
    sites = [Site(account, report.run_id, report.size) for account in accounts]
    with tempfile.TemporaryDirectory(prefix="acceptance-") as root, ScratchSalt(root) as salt:
        report.private.append(root)
        master = Master(salt, sites, lag)
        master.settle()
        for checks, subject in (
            (commands.CHECKS, master),
            (_BELIEFS, Specimens(*sites)),
        ):
            for check in (check for check in checks if check.__name__ in report.chosen):
                say(f"{check.__name__}: {inspect.getdoc(check)} ...", end=" ")
                started = time.monotonic()
                if _attempt(check.__name__, functools.partial(check, subject), report):
                    report.passed.append(check.__name__)
                    say(f"ok ({time.monotonic() - started:.0f} s)")
                for site in sites:
                    site.end_hosts()


def _attempt(name: str, step: Callable[[], None], report: Report) -> bool:
    """Take a step, and tell whether it worked. The report is told why it did not."""
    interrupts.check()
    try:
        step()
    except Skipped as reason:
        report.skipped[name] = str(reason)
        say(f"skipped. {reason}")
        return False
    except Exception as error:  # An answer of a shape that nobody foresaw is a finding too.
        kind = "" if isinstance(error, Unmet) else f"{type(error).__name__}: "
        report.failed[name] = f"{kind}{error}"
        say(f"FAILED\n{report.failed[name]}")
        return False
    return True
