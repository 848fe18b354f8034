"""Runs work for many accounts on threads: bounded, and slower while AWS throttles."""

import concurrent.futures
import contextvars
import threading
import time
from collections.abc import Callable
from collections.abc import Sequence
from typing import TypeVar

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity import retries
from saltext_ec2xacct.identity import sessions

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]


class Gate:
    """Limits the threads at work. Throttling halves the limit, and each finished item adds one."""

    def __init__(self, most: int) -> None:
        self.most = self.limit = most
        self._inside = 0
        self._calm_at = 0.0
        self._closed = False
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._inside < self.limit)
            if self._closed:
                raise concurrent.futures.CancelledError
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._inside -= 1
            if time.monotonic() >= self._calm_at:
                self.limit = min(self.most, self.limit + 1)
            self._changed.notify(2)

    def throttled(self) -> None:
        with self._changed:
            # The calls of one burst are throttled together, and count once.
            if time.monotonic() >= self._calm_at:
                self.limit = max(1, min(self.limit, self._inside) // 2)
                self._calm_at = time.monotonic() + 1

    def close(self) -> None:
        """Cancel the threads that wait, so that an interrupt is not followed by more work."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()


def run(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    concurrency: int,
    progress: Progress | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Result | Failure]:
    """Give each item's result or Failure, in order. All threads end, as core may fork next."""
    gate = Gate(concurrency)

    def attempt(item: Item) -> Result | Failure:
        retries.on_throttle.set(gate.throttled)
        with gate:
            try:
                return work(item)
            except Failure as error:
                return error

    pool = concurrent.futures.ThreadPoolExecutor(concurrency, "ec2xacct")
    try:
        with sessions.sharing_refusals():
            futures = [pool.submit(contextvars.copy_context().run, attempt, item) for item in items]
        meanwhile()
        if progress:
            for done, _ in enumerate(concurrent.futures.as_completed(futures), 1):
                progress(done, len(futures))
        return [future.result() for future in futures]
    finally:
        gate.close()
        pool.shutdown(cancel_futures=True)
