"""Lets whoever holds a name stop each call that would change something, once the hold is lost.

A check runs after the request is signed and before each attempt is sent. So a process that is
paused can send only one request late, and AWS refuses that one when its signature has expired.
"""

import contextlib
import contextvars
from collections.abc import Callable

from saltext_ec2xacct import scoped

#: The operations that change nothing.
READING = ("AssumeRole", "Decode", "Describe", "Get", "List")
#: The seconds for which EC2 takes a signed request.
SIGNATURE_LIFE = 900

#: A function that is given the operation, and raises a ``Failure`` to keep it from being sent.
Check = Callable[[str], None]

_checks: contextvars.ContextVar[tuple[Check, ...]] = contextvars.ContextVar(
    "ec2xacct_fence", default=()
)


def checking(check: Check) -> contextlib.AbstractContextManager[None]:
    """Check the changing calls of this thread, and of those that it fans out to."""
    return scoped.setting(_checks, (*_checks.get(), check))


def admit(service: str, operation: str) -> None:
    """Raise unless the call may be sent. The checks themselves call S3, so it is not checked."""
    if service != "s3" and not operation.startswith(READING):
        for check in _checks.get():
            check(operation)
