"""Runs a function once a module is imported, without importing it."""

import sys
from collections.abc import Callable
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


def after(name: str, callback: Callback) -> None:
    """Also calls back after a reload, which brings the module's own functions back."""
    _FINDER.callbacks[name] = callback
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    if module := sys.modules.get(name):
        callback(module)


class _Finder:
    def __init__(self) -> None:
        self.callbacks: dict[str, Callback] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _Loader(spec, self.callbacks[name])  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's real loader until the module has run."""

    def __init__(self, spec: ModuleSpec, callback: Callback) -> None:
        self._spec = spec
        self._real: Any = spec.loader
        self._callback = callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._real
        self._real.exec_module(module)
        self._callback(module)


_FINDER = _Finder()
