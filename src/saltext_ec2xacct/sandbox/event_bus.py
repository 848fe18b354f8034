"""Takes the events that Salt fires at a master. With none listening, each costs it a second."""

import pathlib
import socketserver
import threading
from typing import Any
from typing import NamedTuple

from saltext_ec2xacct.sandbox.server import stop_serving


class Event(NamedTuple):
    tag: str
    data: dict[str, Any]


class _Handler(socketserver.StreamRequestHandler):
    server: "EventBus"
    rfile: Any

    def handle(self) -> None:
        import msgpack

        # Later patch releases of Salt put a length before each message.
        if self.rfile.peek(1)[:1] == b"\x82":
            frames = self._unprefixed(msgpack.Unpacker(raw=True))
        else:
            frames = (msgpack.unpackb(frame, raw=True) for frame in iter(self._prefixed, b""))
        for frame in frames:
            tag, _, data = frame[b"body"].partition(b"\n\n")
            event = Event(tag.decode(), msgpack.unpackb(data, strict_map_key=False))
            self.server.events.append(event)

    def _prefixed(self) -> bytes:
        return bytes(self.rfile.read(int.from_bytes(self.rfile.read(4), "big")))

    def _unprefixed(self, unpacker: Any) -> Any:
        while chunk := self.rfile.read1():
            unpacker.feed(chunk)
            yield from unpacker


class EventBus(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, sock_dir: pathlib.Path) -> None:
        sock_dir.mkdir(parents=True, exist_ok=True)
        super().__init__(str(sock_dir / "master_event_pull.ipc"), _Handler)
        self.events: list[Event] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        stop_serving(self)
