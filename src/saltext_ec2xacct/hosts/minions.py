"""What the master knows of many instances at once: each one's record, profile and minion key."""

import collections
from dataclasses import dataclass
from typing import Literal

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.master import minion_keys
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master

KeyStatus = Literal["accepted", "pending", "rejected", "none"]


@dataclass(frozen=True, slots=True)
class Minion:
    """The minion that an instance is, or would be."""

    id: str
    key: KeyStatus
    profile: str | None
    record: Record | None


class Minions:
    """One reading of the launch records, the cache's index and the keys' ids."""

    def __init__(self, master: Master) -> None:
        self._master = master
        self.records = master.launches.all()
        self.index = master.cache.index()
        self.accepted = frozenset(master.keys.accepted())
        self._pending = frozenset(master.keys.pending())
        self._rejected = frozenset(master.keys.rejected())
        self._by_id = {record.instance_id: record for record in self.records}
        self._by_token = collections.defaultdict(list)
        self._by_key = collections.defaultdict(list)
        for record in self.records:
            if record.token:
                self._by_token[record.token].append(record)
            if record.public_key:
                self._by_key[record.key_id].append(record)
        self._settings: dict[tuple[str, str | None], Document] = {}

    def record_of(self, instance: Instance) -> Record | None:
        """Give an instance's launch record, whatever the instance is named now."""
        launched = (
            r for r in self._by_token.get(instance.client_token, ()) if r.describes(instance)
        )
        return self._by_id.get(instance.id) or next(launched, None)

    def of(self, found: Found) -> Minion:
        """Tell an instance's minion by its record, or else by its profile's tag or its name."""
        instance, record = found.instance, self.record_of(found.instance)
        if record:
            profile = record.profile
            minion_id = record.key_id or self.id_by_name(record.name, record.alias, profile)
        elif profile := instance.tags.get(marks.PROFILE):
            minion_id = f"{profile}-{instance.id}"
        else:
            profile = self.indexed_profile(instance.name, found.aliases)
            minion_id = self.id_by_name(instance.name, found.aliases[0], profile)
        # The key of an ended instance's name may well be that of its successor.
        status = self._status(minion_id, record) if record or instance.live else "none"
        return Minion(minion_id, status, profile, record)

    def indexed_profile(self, name: str, aliases: list[str]) -> str | None:
        """Give the profile that the index has for a name, if one of these providers has it."""
        profile, providers = self.index.get(name, {}).get("profile"), self._master.config.providers
        known = isinstance(profile, str) and any(profile in providers[a].profiles for a in aliases)
        return profile if known else None

    def id_by_name(self, name: str, alias: str, profile: str | None) -> str:
        """Give the minion id that a create would have given a host of this name."""
        if (alias, profile) not in self._settings:
            own = {"profile": profile, "provider": f"{alias}:{DRIVER}"}
            self._settings[alias, profile] = HostConfig(self._master.config, name, own).layered
        return host_configs.minion_id(name, self._settings[alias, profile])

    def is_recorded(self, minion_id: str) -> bool:
        """Tell whether the accepted key of this id is the one that some record has."""
        return bool(self._holders(minion_id))

    def _holders(self, minion_id: str) -> list[Record]:
        claims = self._by_key.get(minion_id, [])
        accepted = self._master.keys.read(minion_id) if claims else None
        return [record for record in claims if minion_keys.same(record.public_key, accepted)]

    def _status(self, minion_id: str, record: Record | None) -> KeyStatus:
        if minion_id in self.accepted:
            # The key itself is read only where another instance's record has the same id.
            contested = any(other is not record for other in self._by_key.get(minion_id, ()))
            holders = self._holders(minion_id) if contested else []
            if not holders or record in holders:
                return "accepted"
        if minion_id in self._pending:
            return "pending"
        return "rejected" if minion_id in self._rejected else "none"
