"""Waits, each with a deadline."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure

log = logging.getLogger(__name__)
T = TypeVar("T")

_LONGEST_DEFAULT_PAUSE = 5


class Timeout(Failure):
    pass


@dataclass(frozen=True)
class Pace:
    timeout: float
    #: None starts quickly and slows down.
    interval: float | None = None
    multiplier: float = 1
    max_failures: int = 10

    def pause(self, attempt: int) -> float:
        if self.interval is None:
            return min(0.5 * 1.2 ** min(attempt, 20), _LONGEST_DEFAULT_PAUSE)
        return self.interval * min(self.multiplier, 10) ** min(attempt, 20)


#: For an id that EC2 has only just given out.
SETTLING = Pace(120)


def until(probe: Callable[[], T | None], pace: Pace, wanted: str) -> T:
    """Polls until there is an answer, bearing a few failed queries."""
    deadline, failures, attempt = time.monotonic() + pace.timeout, 0, 0
    while True:
        try:
            found = probe()
        except AwsError as error:
            failures += 1
            if failures >= pace.max_failures or not (error.uncertain or error.code == UNREACHABLE):
                raise
            log.info("Still waiting for %s: %s", wanted, error)
            found = None
        if found is not None:
            return found
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise Timeout(f"Gave up after {pace.timeout:g} s of waiting for {wanted}.")
        time.sleep(min(pace.pause(attempt), remaining))
        attempt += 1


def ride_out(
    call: Callable[[], T],
    pace: Pace = SETTLING,
    passing: Callable[[AwsError], bool] = lambda error: error.not_found,
) -> T:
    """Repeats a call that is refused for a reason that should pass."""
    deadline, attempt = time.monotonic() + pace.timeout, 0
    while True:
        try:
            return call()
        except AwsError as error:
            remaining = deadline - time.monotonic()
            if remaining <= 0 or not passing(error):
                raise
            log.info("Trying again: %s", error)
        time.sleep(min(pace.pause(attempt), remaining))
        attempt += 1
