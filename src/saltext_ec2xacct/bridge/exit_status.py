"""Makes salt-cloud exit 1 after a failure that core reports and then exits 0 on."""

import logging
import multiprocessing.util
import os
import pathlib
import signal
import sys
import tempfile
import uuid
from types import FrameType

from saltext_ec2xacct.bridge.context import Context

#: A path in core's options. Any process of the command creates the file to report a failure.
_FLAG = "ec2xacct_failure_flag"


def watch(context: Context) -> None:
    if context.stack.in_cli and _FLAG not in context.opts:
        flag = pathlib.Path(tempfile.gettempdir(), f"ec2xacct-failed-{uuid.uuid4().hex}")
        context.opts[_FLAG] = str(flag)
        # A negative priority runs after the workers are joined, and only in this process.
        multiprocessing.util.Finalize(None, _exit_if_flagged, (flag,), exitpriority=-1000)
        for number in (signal.SIGINT, signal.SIGTERM):
            _flag_on_signal(number, flag)
        # Core gives up on this before it calls any driver.
        if context.opts.get("profile") not in (None, *context.opts.get("profiles", ())):
            flag.touch()


def _flag_on_signal(number: int, flag: pathlib.Path) -> None:
    """Salt's own handler exits 0."""
    salts, command = signal.getsignal(number), os.getpid()
    if not callable(salts):
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if os.getpid() == command:  # Core signals its helper processes in the normal course.
            flag.touch()
            if multiprocessing.util.is_exiting():
                # It is waiting for workers, which must be left to undo what they have made.
                for worker in multiprocessing.active_children():
                    worker.terminate()
                return
        salts(number, frame)

    signal.signal(number, handle)


def fail(context: Context) -> None:
    watch(context)
    if _FLAG in context.opts:
        pathlib.Path(context.opts[_FLAG]).touch()


def _exit_if_flagged(flag: pathlib.Path) -> None:
    if flag.exists():
        flag.unlink()
        exit_now()


def exit_now() -> None:
    try:
        logging.shutdown()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(1)
