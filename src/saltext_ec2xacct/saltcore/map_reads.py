"""Has each map checked between its rendering and core's reading of it.

This is installed with no driver loaded, since the runners read maps without one.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from typing import Any

from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct import scoped
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.saltcore import jobs

#: One of core's functions, with its arguments.
Step = Callable[[], object]
#: While core reads a map, the function that runs core's renderer and checks the result.
_renderer: contextvars.ContextVar[Callable[[Step], object]] = contextvars.ContextVar("renderer")


def render(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    """Stand in for the function with which core renders a file."""
    return _renderer.get(lambda step: step())(functools.partial(original, *args, **kwargs))


def read(original: Callable[..., object], mapper: Any, *args: object, **kwargs: object) -> object:
    """Stand in for ``Map.read``."""
    from saltext_ec2xacct.config import map_entries
    from saltext_ec2xacct.config import yaml_faults
    from saltext_ec2xacct.config.sources import Sources

    opts, loaded = mapper.opts, mapper.opts.get("profiles", {})
    profiles = [name for name in loaded if str(loaded[name].get("provider")).endswith(":ec2")]
    faults: list[ConfigError] = []

    def checked(written: object) -> object:
        try:
            map_entries.check(written, profiles)
        except ConfigError as fault:  # Core would take an exception here for an empty map.
            faults.append(fault)
        return {} if faults else written

    def render_checked(core_render: Step) -> object:
        with yaml_faults.rendering("It") if profiles else contextlib.nullcontext():
            written = core_render()
        return checked(written)

    if not opts.get("map"):
        checked(opts.get("map_data") or opts.get("maps", {}).get(opts.get("map_pillar")))
    try:
        if opts.get("map"):  # Core would say that a map in a closed folder does not exist.
            Sources.of(opts).require_access(opts["map"])
        with scoped.setting(_renderer, render_checked), yaml_faults.checking():
            rendered = None if faults else original(mapper, *args, **kwargs)
    except ConfigError as fault:
        faults.append(fault)
    if faults and jobs.is_cli(opts):  # Here salt-cloud would garble an exception of Salt's.
        raise SystemExit(f"Error: {faults[0]}")
    if faults:
        raise SaltCloudSystemExit(str(faults[0]))
    return rendered
