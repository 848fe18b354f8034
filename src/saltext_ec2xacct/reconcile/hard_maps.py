"""Decides which unmapped instances ``--hard`` destroys."""

import logging
from collections.abc import Collection
from collections.abc import Mapping

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import launch
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.master.master import Master

log = logging.getLogger(__name__)

#: A rendered map: each host's overrides, by profile and name.
Map = Mapping[str, Mapping[object, Mapping[str, object]]]


def strays(master: Master, whole_map: Map, aliases: Collection[str]) -> list[Target]:
    """Give the instances to destroy in the providers that a map uses."""
    if not whole_map:
        raise ConfigError("The map is empty, or could not be rendered. --hard will not act on it.")
    mapped = {
        str(name)
        for entries in whole_map.values()
        for key, overrides in entries.items()
        for name in (key, overrides.get("name"), overrides.get("instance_id"))
        if name is not None
    }
    everything = master.config.option("hard_map_everything", False)
    taken = search.everything(master.config)
    search.refuse(taken.missed(aliases), "Nothing was created or destroyed.")
    targets = []
    for found in taken.found:
        instance = found.instance
        within = [alias for alias in found.aliases if everything or alias in aliases]
        if not instance.live or _is_mapped(instance, mapped):
            continue
        if not within or taken.missed(within[:1]):
            continue
        if not everything and (reason := _reason_to_spare(master, instance, taken)):
            log.warning("--hard spares %s, %s: %s.", instance.name, found, reason)
            continue
        namesakes = len(taken.live(instance.name)) > 1
        key = instance.id if namesakes or instances.is_id(instance.name) else instance.name
        has_namesake = None if master.config.location_moved else namesakes
        targets.append(Target(key, within[0], instance, has_namesake, bool(taken.misses)))
    return targets


def _is_mapped(instance: Instance, mapped: Collection[str]) -> bool:
    stem = instance.name.removesuffix(f"-{instance.id}")
    is_sibling = stem in mapped and instance.name == launch.sibling_name(stem, instance.id)
    return instance.name in mapped or instance.id in mapped or is_sibling


def _reason_to_spare(master: Master, instance: Instance, taken: Survey) -> str | None:
    if instance.client_token.startswith(master.launches.token_prefix):
        return None
    if master.keys.read(instance.name) is None:
        return "this master did not launch it, and its name is no accepted minion key"
    if len(taken.live(instance.name)) > 1:
        return "this master did not launch it, and the minion key may be a namesake's"
    if taken.misses:
        return "this master did not launch it, and the minion key may be of an unlisted account"
    return None
