"""Finds the known name that an unknown key is probably a slip for."""

import difflib
import re
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping


class KeyWarning(str):
    """A warning that a key has no effect. ``strict_keys`` makes it an error."""


def squash(name: object) -> str:
    """Drop a key's case and punctuation."""
    return re.sub("[^a-z0-9]", "", str(name).lower())


def nearest(name: object, known: Iterable[str], cutoff: float) -> str | None:
    """Give the known name that is most like ``name``, if any is alike enough."""
    by_squash = {squash(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(squash(name), by_squash, 1, cutoff)
    return by_squash[matches[0]] if matches else None


def is_slip(key: str, guess: str) -> bool:
    """Tell a slip from a key of someone's own that happens to resemble ours."""
    written, real = squash(key), squash(guess)
    if written == real:
        return True
    # Short words are too alike for anything but case and punctuation to count.
    if len(real) < 7:
        return False
    # A key such as subnetid_b, location2 or old_userdata_file is named after ours on purpose.
    if re.fullmatch(rf".+_{re.escape(guess)}|{re.escape(guess)}[_0-9].*", key):
        return False
    one_letter = len(written) == len(real) and sum(map(str.__ne__, written, real)) == 1
    return one_letter or sorted(written) == sorted(real) or bool(nearest(key, [guess], 0.9))


def unknown_keys(
    keys: Iterable[object],
    known: Collection[str],
    cutoff: float = 0.85,
    synonyms: Mapping[str, str] | None = None,
) -> dict[str, str | None]:
    """Map each key that is not known to the one that was probably meant, or to None."""
    meanings = {name: name for name in known} | dict(synonyms or {})
    return {
        str(key): meanings.get(nearest(key, meanings, cutoff) or "")
        for key in keys
        if key not in known
    }


def ignored(where: str, slips: Mapping[str, str | None]) -> list[KeyWarning]:
    """Word a warning for each key that looks like a slip."""
    return [
        KeyWarning(f"{where}: {key!r} is ignored. Did you mean {meant}?")
        for key, meant in slips.items()
        if meant
    ]
