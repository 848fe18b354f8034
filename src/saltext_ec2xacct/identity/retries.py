"""Decides whether a call is sent again, and whether it may have taken effect.

botocore's own retries are off, so that none is made but those asked for here.
"""

import contextvars
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct.errors import BAD_REPLY
from saltext_ec2xacct.errors import THROTTLED
from saltext_ec2xacct.errors import shortage_of

#: These take no client token, so resending one whose reply was lost could make two things.
_UNREPEATABLE = {
    "AllocateAddress",
    "CopySnapshot",
    "CreateAssociation",
    "CreateKeyPair",
    "CreateSnapshot",
    "ImportKeyPair",
    "RegisterImage",
    "SendCommand",
}
#: A launch meets a lack of capacity with its next choice, and not with the same call.
_LAUNCHING = ("CreateNetworkInterface", "RunInstances")
_TIMED_OUT = ("RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete")
_MOST_FAILURES = 3
#: This many tries outlast a proxy's restart.
_MOST_PROXY_FAILURES = 7
_THROTTLE_PATIENCE = 60
#: EC2 admits two launches a second, so a large parallel map queues for minutes.
_LAUNCH_THROTTLE_PATIENCE = 600

#: A function that is called at each throttled attempt, so that a fan-out can slow down.
on_throttle: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar(
    "ec2xacct_throttle", default=lambda: None
)


@dataclass
class Attempts:
    """The attempts at one call. Each ``after_`` method gives the seconds to wait, or None."""

    operation: str
    #: Whether this endpoint has answered before. If so, a proxy's error is probably an outage.
    proven: bool = False
    started: float = field(default_factory=time.monotonic)
    throttles: int = 0
    failures: int = 0
    #: Whether some attempt may have been carried out, though none was seen to succeed.
    maybe_done: bool = False
    #: Whether the last attempt met an outage, as opposed to a refusal.
    outage: bool = False

    def after_reply(self, status: int, code: str) -> float | None:
        self.outage = False
        if code in THROTTLED:
            return self._after_throttle()
        if status < 500 and code not in (BAD_REPLY, *_TIMED_OUT):
            return None
        if self.operation in _LAUNCHING and shortage_of(code):
            return None
        # EC2 reports a lack of capacity as a server error, and has then made nothing.
        self.outage = not code.startswith("Insufficient")
        self.maybe_done |= self.outage
        proxy = self.proven and code == BAD_REPLY and status >= 500
        return self._after_failure(_MOST_PROXY_FAILURES if proxy else _MOST_FAILURES)

    def after_silence(self, error: Exception) -> float | None:
        from botocore import exceptions

        self.maybe_done |= not _was_never_sent(error)
        if self.proven and isinstance(error, exceptions.ProxyConnectionError):
            return self._after_failure(_MOST_PROXY_FAILURES)
        if not isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
            return None
        # A listing is tried only twice, since each try delays all accounts' results by the timeout.
        silent = isinstance(error, exceptions.ReadTimeoutError)
        listing = self.operation.startswith("Describe")
        return self._after_failure(2 if silent and listing else _MOST_FAILURES)

    def _after_throttle(self) -> float | None:
        on_throttle.get()()
        self.throttles += 1
        launching = self.operation in ("RunInstances", "StartInstances")
        patience = _LAUNCH_THROTTLE_PATIENCE if launching else _THROTTLE_PATIENCE
        if time.monotonic() - self.started > patience:
            return None
        return random.uniform(0.5, 1) * min(0.25 * 2.0 ** min(self.throttles, 5), 6)

    def _after_failure(self, most: int) -> float | None:
        self.failures += 1
        if self.failures >= most or (self.maybe_done and self.operation in _UNREPEATABLE):
            return None
        least = 0.1 if self.failures < _MOST_FAILURES else 0.5
        return random.uniform(least, 1) * min(2.0 ** (self.failures - 1), 8)


def _was_never_sent(error: Exception) -> bool:
    import urllib3.exceptions
    from botocore import exceptions

    if isinstance(error, exceptions.ProxyConnectionError):
        # urllib3 also blames the proxy for a connection that breaks after the request is sent.
        cause = getattr(error.kwargs.get("error"), "original_error", None)
        return isinstance(cause, urllib3.exceptions.ConnectTimeoutError)
    return isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError)
