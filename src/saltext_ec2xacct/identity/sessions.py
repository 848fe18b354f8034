"""Credentials that are kept for the life of the process, one set for each distinct hop."""

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable
from collections.abc import Hashable
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct import scoped
from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.transport import Keys

#: After these failures, the same hop may still succeed in another region.
_REGIONAL = (UNREACHABLE, "RegionDisabledException", "InvalidClientTokenId")
# botocore's own windows would renew a 15-minute session on every call.
_RENEW_WITHIN = 300
_MUST_RENEW_WITHIN = 120
#: A session that was used this recently is in the middle of some work, such as a create.
_BUSY_WITHIN = 120
#: The seconds between tries at renewing a busy session in an outage. Their sum is the deadline.
_OUTAGE_PAUSES = (1, 2, 4, 8, 15)

#: The failures so far, by session and, where a failure is regional, by region.
_Refusals = dict[tuple["Session", str | None], Failure]
_refusals: contextvars.ContextVar[_Refusals | None] = contextvars.ContextVar(
    "ec2xacct_refusals", default=None
)


@dataclass(eq=False)
class Grant:
    """One set of keys, and what has been learnt of them. A renewal starts afresh."""

    keys: Keys
    expires: float | None = None
    arn: str | None = None
    #: Whether STS has failed to say whose keys these are.
    nameless: bool = False
    accepted_in: set[str] = field(default_factory=set)

    def lasts(self, seconds: float) -> bool:
        return self.expires is None or self.expires - time.time() > seconds


class Session:
    """The credentials of a source, or of one hop from it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.current: Grant | None = None
        self._busy_until = 0.0

    def grant(self, load: Callable[[], Grant], region: str) -> Grant:
        """Load keys once for all threads, and again near their expiry. ``region`` is STS's."""
        with self.lock:
            if self.current is None or not self.current.lasts(_MUST_RENEW_WITHIN):
                busy = time.monotonic() < self._busy_until
                self.current = self._load(lambda: _ride_out(load) if busy else load(), region)
            elif not self.current.lasts(_RENEW_WITHIN):
                with contextlib.suppress(Failure):
                    self.current = self._load(load, region)
            self._busy_until = time.monotonic() + _BUSY_WITHIN
            return self.current

    def _load(self, load: Callable[[], Grant], region: str) -> Grant:
        refusals = _refusals.get()
        if refusals is None:
            return load()
        if earlier := refusals.get((self, None)) or refusals.get((self, region)):
            raise earlier
        try:
            return load()
        except Failure as error:
            refusals[self, region if error.code in _REGIONAL else None] = error
            raise

    def discard(self, grant: Grant) -> None:
        """Forget refused keys. Of many threads that were refused, only the first renews them."""
        with self.lock:
            if self.current is grant:
                self.current = None


def _ride_out(load: Callable[[], Grant]) -> Grant:
    """Load despite a brief outage, since work that stops half way can leave things behind."""
    deadline = time.monotonic() + sum(_OUTAGE_PAUSES)
    for pause in _OUTAGE_PAUSES:
        try:
            return load()
        except Failure as error:
            if not error.transient or time.monotonic() > deadline:
                raise
        time.sleep(pause)
    return load()


_sessions: dict[Hashable, Session] = {}


def shared(key: Hashable) -> Session:
    return _sessions.get(key) or _sessions.setdefault(key, Session())


def sharing_refusals() -> contextlib.AbstractContextManager[None]:
    """Within this block, ask for a refused role only once, however many chains start with it."""
    return scoped.setting(_refusals, {})


def _after_fork() -> None:
    for session in _sessions.values():
        session.lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
