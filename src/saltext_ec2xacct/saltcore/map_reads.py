"""Has each map checked between its rendering and core's reading of it.

This is installed with no driver loaded, since the runners read maps without one.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.saltcore import jobs

#: While core reads a map, what sees it once it is rendered.
_inspector: contextvars.ContextVar[Callable[[object], object]] = contextvars.ContextVar("inspector")


def watch(core: Any) -> None:
    """Wrap ``Map.read``, and the function with which it renders a file."""
    core_read, core_render = core.Map.read, core.compile_template

    @functools.wraps(core_render)
    def render(*args: object, **kwargs: object) -> object:
        return _inspector.get(lambda written: written)(core_render(*args, **kwargs))

    @functools.wraps(core_read)
    def read(mapper: Any, *args: object, **kwargs: object) -> object:
        return _read(mapper.opts, functools.partial(core_read, mapper, *args, **kwargs))

    core.Map.read, core.compile_template = read, render


def _read(opts: dict[str, Any], core_read: Callable[[], object]) -> object:
    from saltext_ec2xacct.config import yaml_faults
    from saltext_ec2xacct.config.sources import Sources

    faults: list[ConfigError] = []

    def inspect(written: object) -> object:
        from saltext_ec2xacct.config import map_entries  # Only a command with a map needs it.

        try:
            map_entries.check(written, opts.get("profiles", {}))
        except ConfigError as fault:  # Core would take an exception here for an empty map.
            faults.append(fault)
        return {} if faults else written

    if not opts.get("map") and (
        given := opts.get("map_data") or opts.get("maps", {}).get(opts.get("map_pillar"))
    ):
        inspect(given)
    token = _inspector.set(inspect)
    try:
        if opts.get("map"):  # Core would say that a map in a closed folder does not exist.
            Sources.of(opts).require_access(opts["map"])
        with yaml_faults.checking():
            rendered = None if faults else core_read()
    except ConfigError as fault:
        faults.append(fault)
    finally:
        _inspector.reset(token)
    if faults and jobs.is_cli(opts):  # Here salt-cloud would garble an exception of Salt's.
        raise SystemExit(f"Error: {faults[0]}")
    if faults:
        raise SaltCloudSystemExit(str(faults[0]))
    return rendered
