"""Remembers what EC2 has just been short of, for a command and the workers that it forks."""

import hashlib
import mmap
import struct
import time

#: For this many seconds a refusal is taken to hold for other hosts too.
_REMEMBERED = 180
#: A key's digest, and when its refusal is forgotten.
_SLOT = struct.Struct("8sd")
_SLOTS = 4096


class Shortages:
    """A hash table in memory that a fork shares. Its pages cost nothing until they are used.

    It only orders a host's choices, so an entry that is overwritten or torn costs one more try,
    and no lock is needed that a killed worker could leave held.
    """

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _SLOT.size * _SLOTS)

    def note(self, key: object) -> None:
        digest, offset = _slot_of(key)
        _SLOT.pack_into(self._memory, offset, digest, time.monotonic() + _REMEMBERED)

    def has(self, key: object) -> bool:
        digest, offset = _slot_of(key)
        stored, until = _SLOT.unpack_from(self._memory, offset)
        return bool(stored == digest and time.monotonic() < until)


def _slot_of(key: object) -> tuple[bytes, int]:
    digest = hashlib.sha256(ascii(key).encode()).digest()[:8]
    return digest, int.from_bytes(digest, "big") % _SLOTS * _SLOT.size
