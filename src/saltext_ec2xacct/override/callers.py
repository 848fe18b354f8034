"""Reads from the call stack which part of Salt is calling, and with what configuration.

A loader's ``parent_loader`` says the same, but threads overwrite it for each other.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any


@dataclass(frozen=True)
class Caller:
    #: The kind of loader: ``module``, ``pillar``, ``fileserver`` and so on.
    tag: str = ""
    opts: Mapping[str, Any] = field(default_factory=dict, repr=False)
    pillar: Mapping[str, Any] = field(default_factory=dict, repr=False)
    #: Whether Salt is fetching a URL.
    fetching: bool = False


def current() -> Caller:
    """Find the loader that called ``__utils__``. Its pillar is newer than the utils loader's."""
    frame, loader, fetching = inspect.currentframe(), None, False
    while frame and (loader is None or loader.tag == "utils"):
        module = frame.f_globals.get("__name__")
        if module == "salt.fileclient":
            fetching = True
        elif module == "salt.loader.lazy" and hasattr(frame.f_locals.get("self"), "pack"):
            loader = frame.f_locals["self"]
        frame = frame.f_back
    if loader is None:
        return Caller()
    return Caller(loader.tag, loader.opts, loader.pack.get("__pillar__") or {}, fetching)
