"""Writes the master's files, so that each is whole and belongs to the master's user.

Root writes here too, under ``salt-call`` and ``salt-ssh``, into folders that the master's user can
change at any moment. So each step works on an open folder, and never on a path twice.
"""

import contextlib
import errno
import os
import pathlib
import pwd
import secrets
from collections.abc import Iterator

_FOLDER = os.O_RDONLY | os.O_DIRECTORY

_user: pwd.struct_passwd | None = None


def belong_to(user: object) -> None:
    """Name the master's user, to whom root gives whatever this process writes from now on."""
    global _user
    try:
        _user = pwd.getpwnam(str(user))
    except KeyError:  # No master can run here as that user.
        _user = None


def replace(path: pathlib.Path, content: bytes, mode: int = 0o644, durable: bool = False) -> None:
    """Write a file in one step, with its folders. A durable one survives a loss of power."""
    draft = f".{secrets.token_hex(8)}.tmp"
    with _folder_of(path) as folder:
        handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(content)
                stream.flush()
                os.fchmod(handle, mode)
                _hand_over(handle)
                if durable:
                    os.fsync(handle)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            raise
        if durable:
            os.fsync(folder)


def remove(path: pathlib.Path, durable: bool = False) -> None:
    """Delete a file, if it exists."""
    with contextlib.suppress(FileNotFoundError), _folder_of(path, make=False) as folder:
        os.unlink(path.name, dir_fd=folder)
        if durable:
            os.fsync(folder)


def make_folder(path: pathlib.Path) -> None:
    """Make a folder and those above it, unless they exist."""
    with _naming(path):
        os.close(_open_folder(path.absolute(), make=True))


def open_shared(path: pathlib.Path) -> int:
    """Open a file that processes lock or change in place. It is made if it is missing."""
    with _folder_of(path) as folder:
        handle = os.open(path.name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        if os.fstat(handle).st_nlink == 1:  # A hard link could lead to any file of root's.
            _hand_over(handle)
        return handle


def recipient() -> pwd.struct_passwd | None:
    """Give the master's user, if this process is root and that user is not."""
    return _user if _user and _user.pw_uid != 0 and os.geteuid() == 0 else None


def _hand_over(handle: int) -> None:
    if user := recipient():
        os.fchown(handle, user.pw_uid, user.pw_gid)


@contextlib.contextmanager
def _naming(path: pathlib.Path) -> Iterator[None]:
    """Put the whole path in an error, which would otherwise have one part of it, or a draft's."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def _folder_of(path: pathlib.Path, make: bool = True) -> Iterator[int]:
    with _naming(path):
        folder = _open_folder(path.absolute().parent, make)
        try:
            yield folder
        finally:
            os.close(folder)


def _open_folder(path: pathlib.Path, make: bool) -> int:
    if path == path.parent or (not recipient() and path.is_dir()):
        return os.open(path, _FOLDER)
    parent = _open_folder(path.parent, make)
    try:
        made = make and _make(path.name, parent)
        try:
            folder = os.open(path.name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)
        except OSError:
            return _follow(path, parent)
        if made:
            _hand_over(folder)
            os.fsync(parent)
        return folder
    finally:
        os.close(parent)


def _make(name: str, parent: int) -> bool:
    try:
        os.mkdir(name, dir_fd=parent)
    except FileExistsError:
        return False
    return True


def _follow(link: pathlib.Path, parent: int) -> int:
    """Open the folder behind a link, unless the master's user could have made it to fool root."""
    folder, user = os.open(link.name, _FOLDER, dir_fd=parent), recipient()
    if user and os.fstat(parent).st_uid != 0 and os.fstat(folder).st_uid != user.pw_uid:
        os.close(folder)
        raise OSError(errno.EPERM, f"{link} is a link to a folder that {user.pw_name} does not own")
    return folder
