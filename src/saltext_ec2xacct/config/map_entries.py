"""Checks a map as it is written. Core's own reading of one hides slips, or crashes on them."""

from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping

from saltext_ec2xacct import values
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.errors import ConfigError

_SETTINGS = keys.KNOWN | {
    *("grains", "requires", "provider", "master", "make_master", "script_args", "script_env"),
    *("map_grains", "map_master", "map_minion", "map_volumes", "map_requires", "file_map"),
}


def check(written: object, profiles: Collection[str]) -> None:
    """Refuse an entry of these profiles that would not give the hosts that were meant."""
    for profile, entries in written.items() if isinstance(written, Mapping) else ():
        if profile not in profiles:
            continue
        where, seen = f"In the map, under '{profile}'", set()
        for name, settings in _hosts(entries, where):
            if not isinstance(name, str) or not name.strip():
                raise ConfigError(f"{where}, {_not_a_name(name)}")
            if not isinstance(settings, Mapping | bool | None):
                raise values.wrong_kind(f"{where}, {name}", "a mapping of settings", settings)
            if name in seen:
                raise ConfigError(f"{where}, {name} is listed twice. Keep one.")
            seen.add(name)


def _hosts(entries: object, where: str) -> Iterator[tuple[object, object]]:
    """Yield each host's name and settings, from any of the forms that core takes."""
    if entries is None:
        raise ConfigError(f"{where}, there are no hosts. List some, or write [] for none.")
    for item in entries if isinstance(entries, list | tuple) else [entries]:
        if not isinstance(item, Mapping):
            yield item, None
            continue
        for name, settings in item.items():
            if _is_stray(name, settings, item, in_list=item is not entries):
                raise ConfigError(
                    f"{where}, {name} stands where a host's name does. If it is a setting, indent "
                    f"it further than the name of its host. If it is a host, write '- {name}'."
                )
            if item is entries and not isinstance(settings, Mapping):
                raise ConfigError(f"{where}, {name} has no settings. Write '- {name}'.")
            yield name, settings


def _is_stray(name: object, settings: object, group: Document, in_list: bool) -> bool:
    """Tell whether a key is a setting that is indented level with its host's name."""
    if isinstance(settings, Mapping) and settings.get("name") == name:
        return False  # Core has read this map before, and rewritten it in place.
    if name in _SETTINGS and (len(group) > 1 or (name == "grains" and settings)):
        return True
    # The user's own key, after a name that is left with no settings.
    return in_list and settings is not None and next(iter(group.values())) is None


def _not_a_name(name: object) -> str:
    if isinstance(name, bool | int | float):
        return (
            f"YAML read a name as {name}, which may not be what is written: it makes 7 of 007, "
            "and False of no. Put the name in quotes."
        )
    return "an item is a list, or is empty. Give each host's name an item of its own."
