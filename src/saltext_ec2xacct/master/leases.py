"""Holds a name across masters, with an object in the bucket that its holder keeps rewriting.

A lease has lapsed when S3's own clock shows it unchanged for its length, so masters' clocks do not
matter. Nor does safety rest on time: the holder renews it before each call that changes anything.
"""

import contextlib
import json
import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable
from collections.abc import Iterator

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity import fence
from saltext_ec2xacct.master.bucket import HOLDS
from saltext_ec2xacct.master.bucket import Bucket
from saltext_ec2xacct.master.bucket import Stored
from saltext_ec2xacct.master.store import digest
from saltext_ec2xacct.runtime import interrupts

log = logging.getLogger(__name__)

#: The seconds for which a lease lasts unless it is renewed.
LENGTH = 60
_RENEWAL, _POLL = 15, 1
#: How often a write of the lease is tried, since the holder's own threads can briefly conflict.
_MOST_TRIES = 10


class Lease:
    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket, self._name, self._key = bucket, name, HOLDS + digest(name)
        self._holder = uuid.uuid4().hex
        self._etag: str | None = None
        #: The last operation that the holder was about to send.
        self._call: str | None = None

    def is_held(self) -> bool:
        stored = self._bucket.get(self._key)
        return stored is not None and stored.age <= LENGTH

    @contextlib.contextmanager
    def held(self, patience: float, on_lapse: Callable[[str | None], None]) -> Iterator[None]:
        """Hold the name. ``on_lapse`` is told of a former holder's call that may still land."""
        ended = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(ended,), daemon=True)
        self._take(patience, on_lapse)
        try:
            renewer.start()
            with fence.checking(self._confirm):
                yield
        finally:
            with interrupts.held():
                ended.set()
                self._release()
                if renewer.is_alive():
                    renewer.join()

    def _take(self, patience: float, on_lapse: Callable[[str | None], None]) -> None:
        started, told = time.monotonic(), False
        while True:
            stored = self._bucket.get(self._key)
            former = _fields(stored)
            if stored is None or stored.age > LENGTH:
                if stored:
                    on_lapse(former.get("call"))
                if self._write(stored.etag if stored else None):
                    break
                continue
            holder = f"A command on {former.get('master', 'another master')}"
            if (waited := time.monotonic() - started) >= patience:
                raise Failure(
                    f"{holder} has held the name {self._name} for {patience:g} s. Let it finish, "
                    "or raise create_lock_timeout."
                )
            if waited > 1 and not told:
                told = True
                log.warning("%s holds the name %s. Waiting for it.", holder, self._name)
            time.sleep(min(_POLL, patience - waited))
        if stored:
            last = f" Its last call was {former['call']}." if former.get("call") else ""
            master = former.get("master", "another master")
            log.warning("The hold of %s on %s has lapsed.%s", master, self._name, last)

    def _write(self, etag: str | None) -> bool:
        fields = {"name": self._name, "master": socket.gethostname(), "holder": self._holder}
        content = json.dumps(fields | {"call": self._call, "nonce": uuid.uuid4().hex})
        written = self._bucket.put(self._key, content.encode(), etag)
        self._etag = written or self._etag
        return written is not None

    def _while_ours(self, change: Callable[[str], bool]) -> bool:
        """Make a change on condition of the lease's ETag, unless the lease is another's by now."""
        etag = str(self._etag)
        for _ in range(_MOST_TRIES):
            if change(etag):
                return True
            stored = self._bucket.get(self._key)
            if stored is None or _fields(stored).get("holder") != self._holder:
                return False
            etag = stored.etag
        raise Failure(f"The hold on {self._name} in {self._bucket} keeps changing.")

    def _confirm(self, operation: str) -> None:
        self._call = operation
        try:
            ours = self._while_ours(self._write)
        except Failure as error:
            raise Failure(f"The hold on {self._name} cannot be renewed. {error}") from error
        if not ours:
            raise Failure(
                f"This command has lost its hold on {self._name} to another, which takes over "
                "whatever it had made."
            )

    def _renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(_RENEWAL):
            with contextlib.suppress(Failure):  # The next call that needs the hold reports it.
                if not self._while_ours(self._write):
                    return

    def _release(self) -> None:
        try:
            self._while_ours(lambda etag: self._bucket.delete(self._key, etag))
        except Failure as error:
            log.warning("The name %s stays held for %s s. %s", self._name, LENGTH, error)


def _fields(stored: Stored | None) -> dict[str, str]:
    """Read a lease. One that does not parse has no holder, and lapses like any other."""
    try:
        return dict(json.loads(stored.content)) if stored else {}
    except (TypeError, ValueError):
        return {}
