"""Has each map checked between its rendering and core's reading of it.

This is installed with no driver loaded, since the runners read maps without one.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import Any

from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.saltcore import jobs

#: One of core's functions, with its arguments.
Step = Callable[[], object]
#: While core reads a map, what renders it.
_renderer: contextvars.ContextVar[Callable[[Step], object]] = contextvars.ContextVar("renderer")


def watch(core: Any) -> None:
    """Wrap ``Map.read``, and the function with which it renders a file."""
    core_read, core_render = core.Map.read, core.compile_template

    @functools.wraps(core_render)
    def render(*args: object, **kwargs: object) -> object:
        return _renderer.get(lambda step: step())(functools.partial(core_render, *args, **kwargs))

    @functools.wraps(core_read)
    def read(mapper: Any, *args: object, **kwargs: object) -> object:
        profiles = mapper.opts.get("profiles", {})
        ours = [name for name in profiles if str(profiles[name].get("provider")).endswith(":ec2")]
        step = functools.partial(core_read, mapper, *args, **kwargs)
        return _read(mapper.opts, ours, step)

    core.Map.read, core.compile_template = read, render


def _read(opts: dict[str, Any], profiles: list[str], core_read: Step) -> object:
    from saltext_ec2xacct.config import map_entries
    from saltext_ec2xacct.config import yaml_faults
    from saltext_ec2xacct.config.sources import Sources

    faults: list[ConfigError] = []

    def checked(written: object) -> object:
        try:
            map_entries.check(written, profiles)
        except ConfigError as fault:  # Core would take an exception here for an empty map.
            faults.append(fault)
        return {} if faults else written

    def render(core_render: Step) -> object:
        with yaml_faults.rendering("It") if profiles else contextlib.nullcontext():
            written = core_render()
        return checked(written)

    if not opts.get("map"):
        checked(opts.get("map_data") or opts.get("maps", {}).get(opts.get("map_pillar")))
    token = _renderer.set(render)
    try:
        if opts.get("map"):  # Core would say that a map in a closed folder does not exist.
            Sources.of(opts).require_access(opts["map"])
        with yaml_faults.checking():
            rendered = None if faults else core_read()
    except ConfigError as fault:
        faults.append(fault)
    finally:
        _renderer.reset(token)
    if faults and jobs.is_cli(opts):  # Here salt-cloud would garble an exception of Salt's.
        raise SystemExit(f"Error: {faults[0]}")
    if faults:
        raise SaltCloudSystemExit(str(faults[0]))
    return rendered
