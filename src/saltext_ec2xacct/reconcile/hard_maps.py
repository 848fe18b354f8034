"""Decides which unmapped instances ``--hard`` destroys."""

import contextlib
import dataclasses
import logging
import pathlib
from collections.abc import Collection
from collections.abc import Mapping

import salt.utils.network

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import launch
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts import standbys
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.master.master import Master

log = logging.getLogger(__name__)

#: Where the firmware of a Nitro instance shows the instance's id.
_ASSET_TAG = pathlib.Path("/sys/devices/virtual/dmi/id/board_asset_tag")
#: A rendered map: each host's overrides, by profile and name.
Map = Mapping[str, Mapping[object, Mapping[str, object]]]


def strays(master: Master, whole_map: Map, aliases: Collection[str]) -> list[Host]:
    """Give the instances to destroy in the providers that a map uses."""
    if not whole_map:
        raise ConfigError("The map is empty, or could not be rendered. --hard will not act on it.")
    mapped = names_in(whole_map)
    everything = master.config.option("hard_map_everything")
    known, survey = lookup.sources(master), search.everything(master.config)
    search.refuse(survey.missed(aliases), "Nothing was created or destroyed.")
    survey = standbys.hidden(known.records, survey)
    if master.config.location_moved:  # A namesake could be in a region that -L has hidden.
        names = {found.instance.name for found in survey.found} - mapped
        hidden = search.find(master.config, sorted(names), also=master.config.usual_regions())
    else:
        hidden = survey
    known = dataclasses.replace(known, survey=hidden, sought=None)
    hosts, own_machine = [], this_machine()
    for found in survey.found:
        instance = found.instance
        within = [alias for alias in found.aliases if everything or alias in aliases]
        if not instance.live or _is_mapped(instance, mapped):
            continue
        if not within or survey.missed(within[:1]):
            continue
        by_id = hidden.is_shared(instance.name, instance.id) or instances.is_id(instance.name)
        host = join.of_instance(
            known, Found(instance, within), instance.id if by_id else instance.name
        )
        if reason := reason_to_spare(host, everything, own_machine):
            log.warning("--hard spares %s, %s: %s.", instance.name, found, reason)
        else:
            hosts.append(host)
    return hosts


def names_in(whole_map: Map) -> set[str]:
    """Give each name and instance id by which a map keeps a host."""
    return {
        str(name)
        for entries in whole_map.values()
        for key, overrides in entries.items()
        for name in (key, overrides.get("name"), overrides.get("instance_id"))
        if name is not None
    }


def _is_mapped(instance: Instance, mapped: Collection[str]) -> bool:
    stem = instance.name.removesuffix(f"-{instance.id}")
    is_sibling = stem in mapped and instance.name == launch.sibling_name(stem, instance.id)
    return instance.name in mapped or instance.id in mapped or is_sibling


def this_machine() -> set[str]:
    """Give this machine's addresses, and its instance id if its firmware tells one."""
    known = set(salt.utils.network.ip_addrs())
    with contextlib.suppress(OSError):
        known.add(_ASSET_TAG.read_text().strip())
    return known - {""}


def reason_to_spare(host: Host, everything: bool, own_machine: Collection[str]) -> str | None:
    """Say why an unmapped host is not destroyed. ``everything`` is ``hard_map_everything``."""
    instance = host.instance
    if instance.id in own_machine or instance.private_ip in own_machine:
        return "it is this master's own instance"
    if host.status == "unknown":
        return host.problem.rstrip(".")
    if host.owner == "enrolled":
        return "it is enrolled, so something else launches and ends it"
    if everything or host.ours or (host.key.own and host.key.id == host.name):
        return None
    if host.key.doubt:
        return f"it is not on record, and the key {host.key.id} proves nothing: {host.key.doubt}"
    return "it is not on record, and its name is no accepted minion key"
