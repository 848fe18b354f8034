"""Keeps botocore's logging, which holds whole requests and replies, away from our calls."""

import contextlib
import contextvars
import logging

from saltext_ec2xacct import scoped

_ours = contextvars.ContextVar("ec2xacct_call", default=False)


def _someone_elses(_record: logging.LogRecord) -> bool:
    return not _ours.get()


def watch_botocore() -> None:
    """Call after importing botocore: a logger's filters do not reach its children."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("botocore"):
            logging.getLogger(name).addFilter(_someone_elses)


def botocore_silenced() -> contextlib.AbstractContextManager[None]:
    return scoped.setting(_ours, True)
