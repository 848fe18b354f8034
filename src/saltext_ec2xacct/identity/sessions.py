"""Credentials that are kept for the life of the process, one set for each distinct hop."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Iterator
from typing import Any

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.errors import code_of
from saltext_ec2xacct.identity import quiet
from saltext_ec2xacct.identity.transport import Keys

#: Failures that say nothing of the same hop tried in another region.
_REGIONAL = (UNREACHABLE, "RegionDisabledException", "InvalidClientTokenId")

_refusals: contextvars.ContextVar[dict["Session", IdentityError] | None] = contextvars.ContextVar(
    "ec2xacct_refusals", default=None
)


class Session:
    """The credentials of a source, or of one hop from it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.credentials: Any = None
        self.arn: str | None = None
        self.expiry: str | None = None

    def keys(self, load: Callable[[], Any]) -> Keys:
        """Loads once however many threads ask, then leaves renewal to botocore."""
        refusals = _refusals.get()
        with self.lock, quiet.botocore_silenced():
            if refusals and self in refusals:
                raise refusals[self]
            try:
                if self.credentials is None:
                    self.credentials = load()
                frozen = self.credentials.get_frozen_credentials()
            except Exception as error:
                self.credentials = None
                regional = code_of(error) in _REGIONAL
                if refusals is not None and isinstance(error, IdentityError) and not regional:
                    refusals[self] = error
                raise
        return Keys(frozen.access_key, frozen.secret_key, frozen.token)

    def forget(self) -> None:
        with self.lock:
            self.credentials = self.arn = self.expiry = None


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
        if session.lock.locked():
            session.lock = threading.Lock()
            session.credentials = None


os.register_at_fork(after_in_child=_after_fork)
