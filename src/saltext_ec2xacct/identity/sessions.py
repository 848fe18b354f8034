"""Credentials that are kept for the life of the process, one set for each distinct hop."""

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.errors import code_of
from saltext_ec2xacct.identity.transport import Keys

#: Failures that say nothing of the same hop tried in another region.
_REGIONAL = (UNREACHABLE, "RegionDisabledException", "InvalidClientTokenId")
# botocore's own windows would renew a 15-minute session on every call.
_RENEW_WITHIN = 300
_MUST_RENEW_WITHIN = 120

#: By session, and by region too where the failure is regional.
_Refusals = dict[tuple["Session", str | None], Failure]
_refusals: contextvars.ContextVar[_Refusals | None] = contextvars.ContextVar(
    "ec2xacct_refusals", default=None
)


@dataclass(eq=False)
class Grant:
    """One set of keys, and what has been learnt of them. None of it outlives them."""

    keys: Keys
    expires: float | None = None
    arn: str | None = None
    #: Whether STS has failed to say whose they are.
    nameless: bool = False
    accepted_in: set[str] = field(default_factory=set)

    def lasts(self, seconds: float) -> bool:
        return self.expires is None or self.expires - time.time() > seconds


class Session:
    """The credentials of a source, or of one hop from it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held: Grant | None = None

    def grant(self, load: Callable[[], Grant], region: str) -> Grant:
        """Loads once however many threads ask, and again near the end. ``region`` is STS's."""
        with self.lock:
            if self.held is None or not self.held.lasts(_RENEW_WITHIN):
                try:
                    self.held = self._load(load, region)
                except Failure:
                    if self.held is None or not self.held.lasts(_MUST_RENEW_WITHIN):
                        raise
            return self.held

    def _load(self, load: Callable[[], Grant], region: str) -> Grant:
        refusals = _refusals.get()
        if refusals is None:
            return load()
        if earlier := refusals.get((self, None)) or refusals.get((self, region)):
            raise earlier
        try:
            return load()
        except Failure as error:
            refusals[self, region if code_of(error) in _REGIONAL else None] = error
            raise

    def discard(self, grant: Grant) -> None:
        """Of many threads that were refused the same keys, only the first causes a renewal."""
        with self.lock:
            if self.held is grant:
                self.held = None


_sessions: dict[Hashable, Session] = {}


def shared(key: Hashable) -> Session:
    return _sessions.get(key) or _sessions.setdefault(key, Session())


@contextlib.contextmanager
def sharing_refusals() -> Iterator[None]:
    """Within this, a refused hub role is asked for once and not once for each spoke."""
    token = _refusals.set({})
    try:
        yield
    finally:
        _refusals.reset(token)


def _after_fork() -> None:
    for session in _sessions.values():
        session.lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
