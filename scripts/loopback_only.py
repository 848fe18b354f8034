"""Runs a command in a network namespace that has only loopback, where the system allows one.

The sandbox's guard holds Python's sockets in any case. A namespace also holds ssh and ZeroMQ.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1

if sys.platform == "linux" and ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
