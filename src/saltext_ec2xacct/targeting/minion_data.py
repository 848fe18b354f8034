"""Works out which instance a minion is, for the external pillar."""

import logging
import time
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import survey
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.master import key_holders
from saltext_ec2xacct.master import local_master
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.targeting.listings import RETRY
from saltext_ec2xacct.targeting.listings import Listings

log = logging.getLogger(__name__)

_WHERE = "ext_pillar ec2xacct"


@dataclass(frozen=True)
class Options:
    cache_ttl: float
    #: Whether to match by name at all, or else the providers in which to.
    match_by_name: bool | list[str]

    @classmethod
    def read(cls, extra: Sequence[object], given: Mapping[str, object]) -> "Options":
        """Read the options that follow the pillar's name in the master file."""
        if values.listed(list(extra)):
            raise ConfigError(f"{_WHERE} takes a mapping of options, or {{}} for none.")
        if unknown := sorted(given.keys() - {"cache_ttl", "match_by_name"}):
            raise ConfigError(
                f"{_WHERE} has no option {unknown[0]!r}. It takes: cache_ttl, match_by_name."
            )
        given = values.without_unset(given)
        by_name, where = given.get("match_by_name", False), f"{_WHERE}: match_by_name"
        return cls(
            values.number(given.get("cache_ttl", 300), f"{_WHERE}: cache_ttl"),
            values.words(by_name, where)
            if isinstance(by_name, list)
            else values.boolean(by_name, where),
        )


def of(opts: Document, minion_id: str, options: Options) -> dict[str, object] | None:
    """Give a minion's data, or None if it is no instance that we know. Raise if in doubt."""
    master = local_master.of(opts)
    listings = Listings(
        master.launches.folder.with_name("listings"), master.locks, options.cache_ttl
    )
    if holders := key_holders.of_key(master.launches, minion_id, master.keys.read(minion_id)):
        return _by_key(master, listings, holders)
    keyed = key_holders.keyed(master.launches)
    if any(record.key_id == minion_id for record in keyed):
        log.warning(
            "Minion %s gets no ec2xacct pillar: its key is not the recorded one.", minion_id
        )
        return None
    if not options.match_by_name:
        return None
    found = _by_name(master, listings, minion_id, options.match_by_name)
    if found is None or any(_is_of(record, found.instance) for record in keyed):
        return None
    return _data(found.instance, found.aliases[0], None, "name")


def _by_key(master: Master, listings: Listings, holders: list[Record]) -> dict[str, object]:
    live = {
        found.instance.id: _data(found.instance, found.aliases[0], record.profile, "key")
        for record in holders
        for found in _recorded(master, listings, record)
    }
    if len(live) > 1:
        raise Failure(f"Its key is recorded for several live instances: {', '.join(live)}.")
    if not live:
        record = max(holders, key=lambda record: record.started)
        raise Failure(
            f"Its key is that of {record.instance_id or record.name}, which provider "
            f"'{record.alias}' does not list as live in {record.region}. "
            + ("Try again shortly." if record.recent else "If it has ended, destroy it.")
        )
    return next(iter(live.values()))


def _recorded(master: Master, listings: Listings, record: Record) -> list[Found]:
    provider = recorded.provider_of(master.config, record)
    if provider is None:
        raise Failure(
            f"It was launched by provider '{record.alias}', and no enabled provider reaches that "
            "account now."
        )
    account = provider.account(record.region)

    def listed(since: float) -> list[Found]:
        live = listings.live(provider, account, since)
        return [Found(instance, [provider.alias]) for instance in live if _is_of(record, instance)]

    found = listed(record.started)
    return listed(time.time() - RETRY) if record.recent and not found else found


def _is_of(record: Record, instance: Instance) -> bool:
    """Tell whether a record is an instance's, by nothing that a tag can change."""
    if record.instance_id:
        return record.instance_id == instance.id
    return record.describes(instance) and record.account_id in (None, instance.account_id)


def _by_name(
    master: Master, listings: Listings, name: str, scope: bool | list[str]
) -> Found | None:
    config = master.config
    if faults := [fault for fault in config.sources.unreadable if fault.hides_providers]:
        raise ConfigError(" ".join(faults))
    providers = config.enabled if scope is True else arguments.providers(config, scope)
    # A host that is newer than the listings has a key that is newer too.
    since = master.keys.changed_at(name) or 0
    taken = survey.take(
        providers,
        lambda account: listings.live(config.providers[account.alias], account, since),
        config.concurrency,
    )
    search.refuse(taken.misses, "It may be there, or a namesake may.")
    found = taken.live(name)
    if len(found) > 1:
        raise Failure(f"Several live instances have its name: {'; '.join(map(str, found))}.")
    return found[0] if found else None


def _data(
    instance: Instance, alias: str, profile: str | None, matched_by: str
) -> dict[str, object]:
    return {
        "account_id": instance.account_id,
        "region": instance.region,
        "instance_id": instance.id,
        "provider": alias,
        "profile": profile,
        "tags": dict(instance.tags),
        "matched_by": matched_by,
    }
