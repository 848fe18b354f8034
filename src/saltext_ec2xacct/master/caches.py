"""Lets a command go on when salt-cloud's cache cannot be read or written."""

import contextlib
import functools
import logging
import os
import pathlib
import shlex
from collections.abc import Iterator

import salt.utils.user

log = logging.getLogger(__name__)


@contextlib.contextmanager
def optional(folder: pathlib.Path) -> Iterator[None]:
    """Give up the work on a cache at its first error, with one warning for each process."""
    try:
        yield
    except OSError as error:
        _warn(folder, str(error.strerror), isinstance(error, PermissionError))


def complaint(folder: pathlib.Path) -> str | None:
    """Say how to mend a cache that this user may not write to, in whole or in part."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.isdir(path))
    below = [os.path.join(top, name) for top, names, _ in os.walk(folder) for name in names]
    if all(
        os.access(path, os.R_OK | os.W_OK, effective_ids=True) for path in (str(nearest), *below)
    ):
        return None
    return _message(folder, "Permission denied", denied=True)


@functools.cache
def _warn(folder: pathlib.Path, reason: str, denied: bool) -> None:
    log.warning("%s", _message(folder, reason, denied))


def _message(folder: pathlib.Path, reason: str, denied: bool) -> str:
    user, path = salt.utils.user.get_user(), shlex.quote(str(folder))
    mend = f" Run: sudo mkdir -p {path} && sudo chown -R {user} {path}" if denied else ""
    return f"Commands go on without the cache {folder}, which {user} cannot use: {reason}.{mend}"
