"""Refuses sockets beyond loopback. Python runs this at start-up if its folder is on PYTHONPATH.

It imports nothing of the package, so that any interpreter can run it.
"""

import importlib.machinery
import importlib.util
import ipaddress
import os
import socket
import sys
from typing import Any

#: SSH, SMB and WinRM. Instances are given loopback addresses, so these would be this machine's.
_LOGIN_PORTS = (22, 445, 5985, 5986)


def _address(host: Any) -> Any:
    text = host.decode() if isinstance(host, bytes) else str(host)
    try:
        return ipaddress.ip_address("127.0.0.1" if text == "localhost" else text.partition("%")[0])
    except ValueError:
        return None


def _is_loopback(host: Any) -> bool:
    address = _address(host)
    return bool(address and (getattr(address, "ipv4_mapped", None) or address).is_loopback)


def _guard(event: str, arguments: tuple[Any, ...]) -> None:
    if not event.startswith("socket."):
        return
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        sock, target = arguments
        if target and sock.family in (socket.AF_INET, socket.AF_INET6):
            if not _is_loopback(target[0]):
                raise PermissionError(f"The sandbox refuses {target[0]}: it is not loopback.")
            if target[1] in _LOGIN_PORTS:
                # Not an OSError, which Salt would retry for a quarter of an hour.
                raise RuntimeError(
                    f"The sandbox refuses port {target[1]}: it would deploy to this machine. "
                    "Set deploy: False, or ssh_port to a test server's."
                )
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        if arguments[0] and not _address(arguments[0]):
            raise socket.gaierror(socket.EAI_NONAME, f"The sandbox refuses DNS: {arguments[0]}")
    elif event == "socket.gethostbyaddr" and arguments[0] not in ("localhost", "127.0.0.1"):
        raise socket.herror(1, f"The sandbox refuses DNS: {arguments[0]}")


def _run_the_hidden_one() -> None:
    folders = [os.path.abspath(folder) for folder in sys.path]
    here = os.path.dirname(os.path.abspath(__file__))
    later = folders[folders.index(here) + 1 :] if here in folders else []
    spec = importlib.machinery.PathFinder.find_spec(__name__, [f for f in later if f != here])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.addaudithook(_guard)
if __name__ == "sitecustomize":
    _run_the_hidden_one()
