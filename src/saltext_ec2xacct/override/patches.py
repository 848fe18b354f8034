"""The two changes made to Salt. Neither may stop Salt from starting."""

import contextlib
import functools
import inspect
import logging
import pathlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.override import stock

log = logging.getLogger(__name__)

_SHIM = pathlib.Path(__file__).parent.with_name("utils") / "aws.py"


@contextlib.contextmanager
def _or_warn(target: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning(
            "saltext-ec2xacct cannot override %s (%s: %s). Its callers get Salt's own code, which "
            "ignores role options and can act in the source account. The ec2 driver is unaffected.",
            target,
            type(error).__name__,
            error,
        )


def replace_functions(module: ModuleType) -> None:
    """Replace all of the functions or none, since Salt's own call one another."""
    with _or_warn("salt.utils.aws"):
        from saltext_ec2xacct.override import api

        ours = {name: getattr(api, name) for name in api.__all__}
        theirs = {name: getattr(module, name) for name in ours}
        if theirs == ours:
            return
        for name in ours:
            if _parameters(theirs[name]) != _parameters(ours[name]):
                raise Failure(f"this Salt's {name}() takes other arguments; upgrade the extension")
        stock.module = module
        vars(stock.original).update(theirs)
        vars(module).update(ours)


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def redirect_utils_loader(lazy: ModuleType) -> None:
    """Point ``__utils__`` at the override. It would run its own copy of Salt's file."""
    with _or_warn('__utils__["aws.*"]'):
        load = lazy.LazyLoader._load_module
        if getattr(load, "ec2xacct", False):
            return
        salts_utils = pathlib.Path(inspect.getfile(lazy)).parent.with_name("utils").resolve()

        @functools.wraps(load)
        def load_module(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            if name == "aws":
                with _or_warn('__utils__["aws.*"]'):
                    path, _suffix, *rest = self.file_mapping[name]
                    # A site's own _utils/aws.py keeps its place.
                    if pathlib.Path(path).parent.resolve().is_relative_to(salts_utils):
                        self.file_mapping[name] = (str(_SHIM), ".py", *rest)
            return load(self, name, *args, **kwargs)

        load_module.ec2xacct = True  # type: ignore[attr-defined]
        lazy.LazyLoader._load_module = load_module
