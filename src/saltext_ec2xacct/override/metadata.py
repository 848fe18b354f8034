"""Reads the instance metadata service, wherever the environment says that it is."""

import os
from typing import Any

import requests

from saltext_ec2xacct.override import stock

_tokens: dict[str, str] = {}


def get(path: str, may_fetch_token: bool) -> Any:
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "").rstrip("/")
    if not base:
        return stock.original.get_metadata(path, may_fetch_token)
    reply = _read(base, path)
    if reply.status_code == 401 and may_fetch_token:
        granted = _send("PUT", base, "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "21600"})
        if granted.ok:
            _tokens[base] = granted.text
            reply = _read(base, path)
    reply.raise_for_status()
    return reply


def _read(base: str, path: str) -> Any:
    token = _tokens.get(base)
    return _send("GET", base, path, {"X-aws-ec2-metadata-token": token} if token else {})


def _send(method: str, base: str, path: str, headers: dict[str, str]) -> Any:
    with requests.Session() as session:
        # A proxy would answer with its own machine's role.
        session.trust_env = False
        timeout = stock.module.AWS_METADATA_TIMEOUT
        return session.request(method, f"{base}/latest/{path}", headers=headers, timeout=timeout)
