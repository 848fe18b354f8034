"""Joins our scripts to a user's own user data, as the MIME multipart that cloud-init reads."""

import base64
import email
import gzip
import hashlib
import re
import zlib

from saltext_ec2xacct.errors import ConfigError

GZIP = b"\x1f\x8b"


def combine(own: bytes, ours: list[bytes], where: str) -> bytes:
    """Return one document, from which cloud-init takes ``own`` as it would have alone."""
    parts = list(ours)
    own = _decompressed(own, where)
    if "MIME-Version" in email.message_from_bytes(own):
        parts.insert(0, own)  # A whole message is a valid part.
    elif own.lstrip().startswith(b"#"):
        parts.insert(0, part("text/plain", own))  # cloud-init tells its kind by its first line.
    elif own.strip():
        raise ConfigError(
            f"{where}: deploy_method: userdata can join only user data that is for cloud-init: "
            "a script that starts with #!, #cloud-config and the like, or MIME with a "
            "MIME-Version header. For any other, set deploy_method: ssm."
        )
    # No part can hold its own digest, and the same parts always give the same document.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode()
    head = b'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="%s"\n' % boundary
    return (b"\n--%s\n" % boundary).join([head, *parts]) + b"\n--%s--\n" % boundary


def _decompressed(data: bytes, where: str) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(GZIP) else data
    except (EOFError, OSError, zlib.error) as error:
        raise ConfigError(f"{where}: userdata is damaged gzip ({error}). Make it again.") from error


def part(content_type: str, content: bytes, file_name: str | None = None) -> bytes:
    """Give one part of a document, with its headers."""
    headers = [f"Content-Type: {content_type}"]
    if file_name:
        headers.append(f'Content-Disposition: attachment; filename="{file_name}"')
    # cloud-init garbles whatever is not ASCII. Base64 is otherwise avoided: it gzips badly.
    if re.search(rb"[^\t\n -~]", content):
        headers.append("Content-Transfer-Encoding: base64")
        content = base64.encodebytes(content)
    return "\n".join([*headers, "", ""]).encode() + content
