"""Runs one task for each host, in turn or in forked workers, each after those that it requires."""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import time
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Generic
from typing import Literal
from typing import NoReturn
from typing import TypeVar

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

T = TypeVar("T")

#: How often interrupted workers are signalled, in case Salt's code swallowed the last one.
_REMIND_SECONDS = 3


class Partial(Failure, Generic[T]):
    """A task has failed, and still has a result, such as what it did first."""

    def __init__(self, message: str, result: T) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class Task(Generic[T]):
    name: str
    work: Callable[[], T]
    #: Names of earlier tasks.
    requires: Collection[str] = ()


@dataclass(frozen=True)
class Outcome(Generic[T]):
    #: ``lost`` is a failure that the task had no chance to report.
    status: Literal["done", "failed", "lost", "skipped"]
    result: T | None = None
    message: str = ""
    seconds: float = 0
    pid: int = 0


def run(
    tasks: Sequence[Task[T]], workers: int = 0, on_failure: Callable[[str], None] | None = None
) -> dict[str, Outcome[T]]:
    """Give every task's outcome, in order. With no ``workers``, they run in this process.

    ``on_failure`` gets the message of each task that is not done, as soon as that is known.
    """
    batch = _Batch(tasks, on_failure)
    if workers:
        batch.run_in_workers(workers)
    else:
        batch.run_in_turn()
    return {task.name: batch.outcomes[task.name] for task in tasks}


def _attempt(task: Task[T]) -> Outcome[T]:
    started = time.monotonic()
    try:
        with progress.tracking(task.name):
            result: T | None = task.work()
    except (Exception, SystemExit) as error:
        seconds = time.monotonic() - started
        message = failures.describe(error)
        named = message if task.name in message else f"{task.name}: {message}"
        result = error.result if isinstance(error, Partial) else None
        return Outcome("failed", result, named, seconds, os.getpid())
    return Outcome("done", result, "", time.monotonic() - started, os.getpid())


class _Batch(Generic[T]):
    def __init__(self, tasks: Sequence[Task[T]], on_failure: Callable[[str], None] | None) -> None:
        self._on_failure = on_failure
        self.outcomes: dict[str, Outcome[T]] = {}
        self._waiting = list(tasks)
        self._names = {task.name for task in tasks}
        earlier: set[str] = set()
        for task in tasks:
            if late := self._names.intersection(task.requires) - earlier:
                raise Failure(f"{task.name} requires {min(late)}, which would not run before it.")
            earlier.add(task.name)
        self._running: dict[Connection, tuple[str, int]] = {}

    def _ready(self) -> Iterator[Task[T]]:
        """Give the tasks that can start, and settle those that never will."""
        for task in list(self._waiting):
            required = {n: self.outcomes.get(n) for n in task.requires if n in self._names}
            unmet = [n for n, outcome in required.items() if outcome and outcome.status != "done"]
            if interrupts.pending():
                self._skip(task, "the command was interrupted")
            elif unmet:
                self._skip(task, f"it requires {', '.join(unmet)}, which is not up")
            elif all(required.values()):
                yield task

    def _skip(self, task: Task[T], reason: str) -> None:
        self._settle(task, Outcome("skipped", message=f"{task.name} is skipped: {reason}."))

    def _settle(self, task: Task[T], outcome: Outcome[T]) -> None:
        self._waiting.remove(task)
        self._note(task.name, outcome)

    def _note(self, name: str, outcome: Outcome[T]) -> None:
        self.outcomes[name] = outcome
        if outcome.status != "done" and self._on_failure:
            self._on_failure(outcome.message)

    def run_in_turn(self) -> None:
        for task in self._ready():
            self._settle(task, _attempt(task))

    def run_in_workers(self, most: int) -> None:
        gc.freeze()  # Otherwise each worker's collector walks, and so copies, botocore's models.
        remind_at = 0.0
        try:
            with interrupts.held():
                while self._waiting or self._running:
                    for task in self._ready():
                        if len(self._running) >= most or not self._start(task):
                            break
                    if interrupts.pending() and time.monotonic() >= remind_at:
                        remind_at = time.monotonic() + _REMIND_SECONDS
                        for _, pid in self._running.values():
                            os.kill(pid, signal.SIGTERM)
                    self._collect()
        finally:
            gc.unfreeze()

    def _start(self, task: Task[T]) -> bool:
        """Fork a worker. Without descriptors or processes, wait for a running one to end."""
        # Signals are blocked, so that none arrives between the check and the worker's own handlers.
        mask, parent = signal.pthread_sigmask(signal.SIG_BLOCK, interrupts.SIGNALS), os.getpid()
        try:
            if interrupts.pending():
                return False
            _flush()
            reader, writer = multiprocessing.Pipe(duplex=False)
            with writer:
                if (pid := os.fork()) == 0:
                    for connection in (reader, *self._running):
                        connection.close()
                    _work(task, writer, parent, mask)
        except OSError as error:
            if not self._running:
                message = f"No worker could start for {task.name}: {error.strerror}. Leave out -P."
                self._settle(task, Outcome("lost", message=message))
            return False
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._waiting.remove(task)
        self._running[reader] = task.name, pid
        return True

    def _collect(self) -> None:
        answered = multiprocessing.connection.wait(list(self._running), 0.1)
        for reader in [connection for connection in self._running if connection in answered]:
            name, pid = self._running.pop(reader)
            try:
                outcome = reader.recv()
            except (EOFError, OSError):
                message = f"The worker for {name} was killed half way. Run the command again."
                outcome = Outcome("lost", message=message, pid=pid)
            self._note(name, outcome)
            reader.close()
            with contextlib.suppress(ChildProcessError):  # A daemon may have reaped the worker.
                os.waitpid(pid, 0)


def _work(task: Task[T], writer: Connection, parent: int, mask: Collection[int]) -> NoReturn:
    def work() -> T:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        interrupts.check()
        return task.work()

    try:
        interrupts.catch_in_worker(parent)
        outcome = _attempt(Task(task.name, work))
        signal.pthread_sigmask(signal.SIG_BLOCK, interrupts.SIGNALS)
        _flush()
        writer.send(outcome)
    finally:
        os._exit(0)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
