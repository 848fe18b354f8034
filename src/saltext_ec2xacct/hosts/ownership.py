"""Decides which accepted minion key is an instance's own, to remove, move or replace."""

import logging
from dataclasses import dataclass

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.master import minion_keys
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master

log = logging.getLogger(__name__)

#: Seconds by which a file's time can lag the clock.
_SLACK = 2


@dataclass(frozen=True)
class Key:
    id: str
    #: The accepted key, if it is the instance's.
    public_key: str | None = None
    #: Why an accepted key of this id is not taken for the instance's.
    doubt: str | None = None


def host_of(master: Master, target: Target, record: Record | None) -> HostConfig:
    """Give the settings of a host that exists, from the profile that it was created with."""
    name = record.name if record else target.instance.name
    profile = record.profile if record else None
    if record is None:
        try:
            indexed = (master.cache.indexed(name) or {}).get("profile")
        except OSError as error:
            log.warning("The profile of %s is not known: %s", name, error)
            indexed = None
        known = (
            isinstance(indexed, str) and indexed in master.config.providers[target.alias].profiles
        )
        profile = indexed if known else None
    own = {"name": name, "profile": profile, "provider": f"{target.alias}:{DRIVER}"}
    return HostConfig(master.config, name, {**target.settings, **own})


def key_of(master: Master, target: Target, record: Record | None, host: HostConfig) -> Key:
    """Find an instance's key: the recorded one, or else its name's if nothing else could own it."""
    key_id = (record and record.key_id) or host_configs.minion_id(host.name, host.layered)
    accepted = master.keys.read(key_id)
    if accepted is None or not (record or target.instance.live):
        return Key(key_id)
    if record and record.public_key:
        ours = minion_keys.same(accepted, record.public_key)
        doubt = None if ours else "it is not the key that was accepted for this instance"
        if ours and not target.instance.live and _has_successor(master, record):
            doubt = "a later host of this name was given the same key"
    elif _holders(master, key_id, accepted):
        doubt = "it was accepted for another instance"
    elif record and not target.instance.live and not _came_after(master, key_id, record):
        doubt = "it is older than this launch, or the launch made no instance"
    else:
        doubt = _namesake_doubt(master, target, host.name)
    return Key(key_id, None if doubt else accepted, doubt)


def _came_after(master: Master, key_id: str, record: Record) -> bool:
    """Tell whether a key could be one that the recorded instance's minion sent."""
    written = master.keys.written_at(key_id) or 0
    return bool(record.instance_id) and written >= record.started - _SLACK


def _has_successor(master: Master, record: Record) -> bool:
    """Tell whether a later launch has the record's key, as when a profile states ``pub_key``."""
    return any(
        other.started > record.started
        and other.key_id == record.key_id
        and minion_keys.same(other.public_key, record.public_key)
        for other in master.launches.named(record.name)
    )


def _holders(master: Master, key_id: str, accepted: str) -> list[Record]:
    return [
        record
        for record in master.launches.all()
        if record.key_id == key_id and minion_keys.same(record.public_key, accepted)
    ]


def _namesake_doubt(master: Master, target: Target, name: str) -> str | None:
    has_namesake, doubtful = target.has_namesake, target.doubtful
    if has_namesake is None or name != target.instance.name:
        taken = search.find(master.config, [name], also=master.config.usual_regions())
        has_namesake = any(found.instance.id != target.instance.id for found in taken.live(name))
        doubtful = bool(taken.misses)
    if has_namesake:
        return "another live instance has the same name"
    return "a provider that could not be asked may hold a namesake" if doubtful else None


def check_replaceable(
    master: Master, host: HostConfig, adopted: str | None, doubtful: bool
) -> None:
    """Refuse a deploy that would replace the key of a host that lives, or may live.

    ``doubtful`` says that some provider could not be asked for the host's name.
    """
    key_id = host.minion_id
    if (accepted := master.keys.read(key_id)) is None:
        return
    advice = f"If that minion is gone, remove its key: salt-key -d {key_id}"
    holders = _holders(master, key_id, accepted)
    if doubtful and not holders:
        raise Failure(
            f"{host.where}: minion key {key_id} may be that of a host in a provider that could "
            f"not be asked. {advice}"
        )
    for record in holders:
        resumed = (record.name, record.alias, record.instance_id) == (
            host.name,
            host.ours.alias,
            None,
        )
        if resumed or (adopted and record.instance_id == adopted):
            return
        try:
            instance = recorded.locate(master.config, record).instance
        except recorded.Unconfirmed:
            continue
        except Failure as error:
            raise Failure(f"{host.where}: minion key {key_id} may be in use. {error}") from error
        if instance.live:
            raise Failure(f"{host.where}: minion key {key_id} is that of {instance}. {advice}")
    log.warning("Deploying %s will replace the accepted minion key %s.", host.name, key_id)
