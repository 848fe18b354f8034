"""Finds the ``sdb://`` links that resolved to nothing.

Salt leaves a null in their place, which would read as "not set", and so as the master's own
account or the default region. Here the link is put back, for whatever reads it to refuse.
"""

import itertools
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping

from saltext_ec2xacct import values
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.identity.settings import ACCOUNT_KEYS

#: The deepest nesting of these settings: a chain, a hop of it, and that hop's tags.
_DEEPEST = 3


def restore(
    loaded: Document,
    lineage: Iterable[Document],
    keys: Collection[str] = (*ACCOUNT_KEYS, "image_owner"),
    switches: Collection[str] = ("enabled",),
) -> Document:
    """Put back the dead links among ``keys``. ``lineage`` is the written entry and its bases.

    For ``switches``, a link that gives False is alive.
    """
    suspects = {key for key in keys if key in loaded and _may_hide_link(loaded[key])}
    restored = {}
    for written in lineage if suspects else ():
        for key in suspects & written.keys():
            suspects.remove(key)
            if key not in switches or loaded[key] is not False:
                restored[key] = _restored(loaded[key], written[key], _DEEPEST)
    return {**loaded, **restored} if restored else loaded


def main_location(opts: Document, sources: Sources) -> object:
    """Give the region of ``-L`` or of the main cloud file, or the dead link that stood for it."""
    return restore({"location": opts.get("location")}, [sources.main.content])["location"]


def main_setting(opts: Document, sources: Sources, key: str) -> object:
    """Give a setting of the main cloud file, or the dead link that stood for it."""
    return restore({key: opts.get(key)}, [sources.main.content], [key], [key])[key]


def _is_nothing(value: object) -> bool:
    """Tell whether this is what some sdb module gives for a key that it lacks."""
    return value is False or values.is_unset(value.strip() if isinstance(value, str) else value)


def _may_hide_link(value: object) -> bool:
    return _is_nothing(value) or isinstance(value, list | Mapping)


def _restored(loaded: object, written: object, depth: int) -> object:
    if values.is_link(written):
        return written if _is_nothing(loaded) else loaded
    if depth and isinstance(loaded, Mapping) and isinstance(written, Mapping):
        return {key: _restored(item, written.get(key), depth - 1) for key, item in loaded.items()}
    if depth and isinstance(loaded, list) and isinstance(written, list):
        pairs = itertools.zip_longest(loaded, written[: len(loaded)])
        return [_restored(item, link, depth - 1) for item, link in pairs]
    return loaded
