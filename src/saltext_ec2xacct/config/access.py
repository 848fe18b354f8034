"""Finds the files that this user may not read, which Salt takes for missing ones."""

import contextlib
import glob
import grp
import os
import shlex
from collections.abc import Iterable

import salt.utils.user

from saltext_ec2xacct.errors import ConfigError


def is_denied(path: str) -> bool:
    """Tell whether a file or folder is closed to this process, or lies in a folder that is."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def denied_under(pattern: str) -> list[str]:
    """List the folders that hide what a pattern matches."""
    folder = os.path.dirname(pattern)
    if glob.escape(pattern) == pattern:
        return [pattern] if is_denied(pattern) else []
    return [*denied_under(folder), *filter(is_denied, glob.glob(folder))] if folder else []


def require(paths: Iterable[str], config_dir: str) -> None:
    """Refuse to go on without any of these paths that is denied, and say how to grant it."""
    denied = sorted({_barrier(path) for path in paths if is_denied(path)})
    if not denied:
        return
    user = salt.utils.user.get_user()
    message = f"Salt runs as {user} here, who may not read {', '.join(denied)}."
    # A folder elsewhere, such as root's home, holds more than Salt should see.
    own = [path for path in denied if path.startswith(os.path.realpath(config_dir) + os.sep)]
    if others := [path for path in denied if path not in own]:
        message += f" Let {user} read {', '.join(others)}, or move what Salt needs from there."
    if own:
        words = shlex.join(own)
        message += (
            f" If {user} is the master's user, run: "
            f"sudo chgrp -R {_group()} {words} && sudo chmod -R g+rX {words}"
        )
    raise ConfigError(message)


def require_private(path: str, where: str) -> None:
    """Refuse a private key that this user may not read. SSH lets no group read one."""
    if is_denied(path):
        user = salt.utils.user.get_user()
        raise ConfigError(
            f"{where}: Salt runs as {user} here, who may not read {path}. Keep it in a folder "
            f"that {user} can enter, and run: sudo chown {shlex.join([user, path])}"
        )


def require_writable(path: str, where: str) -> None:
    """Refuse a file that this user could neither add to nor make."""
    nearest = path if os.path.exists(path) else os.path.dirname(os.path.abspath(path))
    if not os.access(nearest, os.W_OK):
        user = salt.utils.user.get_user()
        raise ConfigError(
            f"{where}: Salt runs as {user} here, who cannot write {path}. Keep it in a folder "
            f"that {user} can enter, and run: sudo touch {shlex.quote(path)} && "
            f"sudo chown {shlex.join([user, path])}"
        )


def how_to_write(folder: os.PathLike[str]) -> str:
    """Say how to let this user write in a folder."""
    word = shlex.quote(os.fspath(folder))
    return (
        f"{salt.utils.user.get_user()} may not write in {folder}. If it is a folder of Salt's, "
        f"run: sudo chgrp {_group()} {word} && sudo chmod g+rwx {word}"
    )


def _barrier(path: str) -> str:
    """Give the path itself, or the folder above it that cannot be entered."""
    path = os.path.realpath(path)
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return path


def _group() -> str:
    with contextlib.suppress(KeyError):
        return shlex.quote(grp.getgrgid(os.getegid()).gr_name)
    return str(os.getegid())
