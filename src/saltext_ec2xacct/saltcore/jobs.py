"""The job that a cloud command is part of: a salt-cloud process, a runner, a module or a state.

Core reports most failures and then counts the command a success, so they are noted here.
"""

import contextlib
import contextvars
import logging
import sys
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import TYPE_CHECKING

from saltext_ec2xacct import scoped
from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError

if TYPE_CHECKING:  # Every cloud command loads this module, also one that needs no planner.
    from saltext_ec2xacct.reconcile.results import Result

log = logging.getLogger(__name__)


@dataclass
class Job:
    #: Whether to change nothing, and report what would be done.
    test: bool = False
    #: True in a state, where a host that exists already is a success.
    idempotent: bool = False
    #: True in a state for another driver's host, whose name need not be sought in EC2.
    foreign: bool = False
    #: Providers from pillar, which ``cloud.profile`` hides from the driver with all the rest.
    pillar_providers: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    #: Whether anything reads ``failed``. Nothing does for a bare client, so its failures raise.
    watched: bool = True
    #: True in a ``cloud.create`` of several names.
    several: bool = False
    failed: bool = False
    results: list["Result"] = field(default_factory=list)
    #: What the confirmation shows in place of each line that names a host.
    details: dict[str, list[str | None]] = field(default_factory=dict)

    def note(self, results: Iterable["Result"]) -> None:
        """Keep hosts' results for the summary. Any with a verdict fails the job."""
        for result in results:
            self.results.append(result)
            self.failed |= result.verdict is not None

    def fail(self, message: str) -> None:
        log.error("%s", message)
        self.failed = True


#: The job of a salt-cloud process.
CLI = Job()
_current: contextvars.ContextVar[Job | None] = contextvars.ContextVar("job", default=None)


def is_cli(opts: Mapping[str, object]) -> bool:
    """Tell salt-cloud's own options from those of a client, which a map's template may make."""
    return "assume_yes" in opts and "salt.cloud.cli" in sys.modules


def enclosing() -> Job | None:
    return _current.get()


def of(opts: Mapping[str, object]) -> Job:
    """Give the job of the command that has these options. A bare client's is its own."""
    return CLI if is_cli(opts) else _current.get() or Job(is_test(opts.get("test")), watched=False)


def is_test(value: object) -> bool:
    """Read a ``test`` argument. An unclear value counts as True, so that nothing is changed."""
    try:
        return not values.is_unset(value) and values.boolean(value, "test")
    except ConfigError:
        return True


@contextlib.contextmanager
def running(job: Job) -> Iterator[Job]:
    with scoped.setting(_current, job):
        yield job
