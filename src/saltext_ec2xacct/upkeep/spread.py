"""Works on many instances: on all accounts and regions at once, and within each in turn.

EC2 limits the rate of changes in each account and region, so more at once would only be throttled.
"""

import collections
import logging
from collections.abc import Callable
from collections.abc import Sequence
from typing import TypeVar

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.errors import code_of
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.runtime import interrupts

log = logging.getLogger(__name__)
T = TypeVar("T")


def run(
    work: Callable[[Target], T], targets: Sequence[Target], concurrency: int
) -> list[T | Failure]:
    """Give each target's result or failure, in order. A place that falls silent is given up."""
    places = collections.defaultdict(list)
    for number, target in enumerate(targets):
        places[target.alias, target.instance.region].append(number)
    outcomes: dict[int, T | Failure] = {}

    def attempt(numbers: list[int]) -> None:
        silence = None
        for number in numbers:
            if interrupts.pending():
                return
            if silence:
                outcomes[number] = Failure(f"Not tried, after this failure: {silence}")
                continue
            try:
                outcomes[number] = work(targets[number])
            except Exception as error:  # One host must not hide what was done to the others.
                outcomes[number] = Failure(failures.describe(error))
                silence = error if _is_silence(error) else None

    with interrupts.caught(), interrupts.held():
        fanout.run(attempt, list(places.values()), concurrency)
        if interrupts.pending():
            tried = ", ".join(targets[number].key for number in sorted(outcomes)) or "none"
            log.error("Interrupted. Of %d instances, these were tried: %s.", len(targets), tried)
    interrupts.check()
    return [outcomes[number] for number in range(len(targets))]


def _is_silence(error: BaseException | None) -> bool:
    if error is None:
        return False
    silent = isinstance(error, IdentityError) or code_of(error) == UNREACHABLE
    return silent or _is_silence(error.__cause__)
