"""What happens inside an instance: what it prints at boot, and what its SSM agent runs."""

import base64
import contextlib
import email
import gzip
import re
from concurrent.futures import Future
from typing import NamedTuple
from typing import Protocol

from saltext_ec2xacct.deploy import report


class Outcome(NamedTuple):
    status: int
    stdout: str = ""
    stderr: str = ""


class Guest(Protocol):
    """The operating system of every instance. Neither method may block."""

    def console(self, instance_id: str, user_data: bytes) -> bytes:
        """Return what the instance has printed so far, and boot it if it has not booted."""

    def run(self, instance_id: str, command: str) -> "Future[Outcome]":
        """Start a shell command, as the SSM agent would."""


def shell_scripts(user_data: bytes) -> list[bytes]:
    """Return the scripts that cloud-init would run, in its order."""
    if user_data.startswith(b"\x1f\x8b"):  # Gzip.
        user_data = gzip.decompress(user_data)
    message = email.message_from_bytes(user_data)
    parts = [part for part in message.walk() if not part.is_multipart()]
    by_name = {
        part.get_filename(f"part-{number:03}"): part.get_payload(decode=True)
        for number, part in enumerate(parts, 1)
    }
    contents = (by_name[name] for name in sorted(by_name))
    return [text for text in contents if isinstance(text, bytes) and text.startswith(b"#!")]


class PretendedGuest:
    """Runs nothing. It answers the driver's deploy script with a new key, and success."""

    def __init__(self) -> None:
        #: Each instance's public key, as PEM, once it has reported one.
        self.public_keys: dict[str, str] = {}

    def console(self, instance_id: str, user_data: bytes) -> bytes:
        with contextlib.suppress(EOFError, OSError):  # A guest boots with damaged gzip too.
            return b"".join(
                self._answer(instance_id, script) for script in shell_scripts(user_data)
            )
        return b""

    def run(self, instance_id: str, command: str) -> "Future[Outcome]":
        packed = re.search(r"^echo (H4sI\S+) \| base64 -d \| gzip -d", command, re.MULTILINE)
        script = gzip.decompress(base64.b64decode(packed[1])) if packed else b""
        ended: Future[Outcome] = Future()
        ended.set_result(Outcome(0, self._answer(instance_id, script).decode()))
        return ended

    def _answer(self, instance_id: str, script: bytes) -> bytes:
        found = re.search(rb"^method='\w+'\nmarker='(\w+|-)'$", script, re.MULTILINE)
        if not found:
            return b""
        marker = instance_id if found[1] == b"-" else found[1].decode()
        if instance_id not in self.public_keys:
            self.public_keys[instance_id] = new_public_key()
        key = "".join(self.public_keys[instance_id].splitlines()[1:-1])
        return f"\n{report.line(marker, 'ready', key)}\n".encode()


def new_public_key() -> str:
    """Make a minion's public key, as PEM. Nobody has its private half."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    public = rsa.generate_private_key(65537, 2048).public_key()
    return public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()
