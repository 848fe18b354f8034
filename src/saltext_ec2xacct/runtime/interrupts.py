"""Lets a signal stop a command, but never the undoing of one.

A signal both raises ``Interrupted`` and is remembered, since Salt's loader swallows exceptions.
Whatever is about to start something calls ``check`` first.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
#: For this long after a signal, another does not raise. A worker gets both Ctrl-C and SIGTERM.
_ECHO_SECONDS = 2


class Interrupted(SystemExit):
    """A signal has arrived. Left alone, it ends the process with status 1."""

    def __init__(self) -> None:
        super().__init__(1)


@dataclass
class _State:
    received: int | None = None
    held: bool = False
    quiet_until: float = 0
    #: In a worker, the process that started it.
    parent: int | None = None


_state = _State()


def _handle(number: int, _frame: FrameType | None) -> None:
    _state.received = number
    if not _state.held and time.monotonic() >= _state.quiet_until:
        _state.quiet_until = time.monotonic() + _ECHO_SECONDS
        raise Interrupted


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _catchable() -> list[signal.Signals]:
    """List the signals to catch, less any that is ignored, as under nohup, or caught already."""
    passed_over = (None, signal.SIG_IGN, _handle)
    return [n for n in SIGNALS if _on_main_thread() and signal.getsignal(n) not in passed_over]


def catch() -> None:
    """Catch the signals for the rest of this process's life."""
    for number in _catchable():
        signal.signal(number, _handle)


def catch_in_worker(parent: int) -> None:
    """Catch the signals in a new fork, which also starts nothing once its parent is gone."""
    _state.parent, _state.held = parent, False
    catch()
    signal.signal(signal.SIGTERM, _handle)


@contextlib.contextmanager
def caught() -> Iterator[None]:
    """Catch the signals for a while, and then pass one that came on to the process's handler."""
    handlers = {int(number): signal.signal(number, _handle) for number in _catchable()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if _state.received in handlers:
            number, _state.received, _state.quiet_until = _state.received, None, 0
            if callable(handler := handlers[number]):
                with contextlib.suppress(SystemExit):  # Salt's commands would exit 0.
                    handler(number, None)
            raise Interrupted


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Remember signals without raising."""
    before = _state.held
    _state.held = before or _on_main_thread()
    try:
        yield
    finally:
        if _on_main_thread():
            _state.held = before


def pending() -> bool:
    """Tell whether nothing more may be started."""
    return _state.received is not None or _state.parent not in (None, os.getppid())


def check() -> None:
    """Raise ``Interrupted`` if nothing more may be started."""
    if pending():
        raise Interrupted
