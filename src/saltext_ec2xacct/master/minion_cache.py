"""What the master has cached of each minion: its grains, its pillar and its mine data."""

import contextlib
import functools
import ipaddress
import pathlib
import re
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import salt.cache
import salt.utils.data

from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master import options

#: Salt 3008 has a bank for each kind of data. Earlier lines have a bank for each minion.
_BANK_BY_KIND = options.SALT >= 3008
#: Where Salt's ``metadata_server_grains`` and the common custom grains put the instance's id.
_INSTANCE_ID_GRAINS = ("meta-data:instance-id", "ec2:instance_id", "instance_id", "instance-id")
_INSTANCE_ID = re.compile(r"i-[0-9a-f]{8,17}")


@dataclass(frozen=True)
class Machine:
    """The machine that a minion says it is. A minion can say anything."""

    instance_id: str | None
    addresses: frozenset[str]

    @classmethod
    def of(cls, grains: Mapping[str, object]) -> "Machine":
        reported = [*_listed(grains.get("ipv4")), *_listed(grains.get("ipv6"))]
        return cls(_instance_id(grains), frozenset(filter(None, map(_address, reported))))


@dataclass(frozen=True)
class MinionCache:
    cloud_opts: Document

    def machine(self, minion_id: str) -> Machine | None:
        with self._explaining(f"read the cached grains of {minion_id}"):
            if _BANK_BY_KIND:
                grains = self._cache.fetch("grains", minion_id)
            else:
                grains = (self._cache.fetch(f"minions/{minion_id}", "data") or {}).get("grains")
        return Machine.of(grains) if grains and isinstance(grains, Mapping) else None

    def clear(self, minion_id: str) -> None:
        with self._explaining(f"clear the cached data of {minion_id}"):
            if not _BANK_BY_KIND:
                self._cache.flush(f"minions/{minion_id}")
                files.remove(pathlib.Path(self._opts["cachedir"], "pillar_cache", minion_id))
                return
            self._cache.flush("grains", minion_id)
            self._cache.flush("mine", minion_id)
            pillars = salt.cache.Cache(self._opts, driver=self._opts["pillar.cache_driver"])
            for key in pillars.list("pillar"):
                if minion_id in (key, key.rpartition(":")[0]):  # The suffix is a pillarenv.
                    pillars.flush("pillar", key)

    @functools.cached_property
    def _opts(self) -> dict[str, Any]:
        return options.of_master(self.cloud_opts)

    @functools.cached_property
    def _cache(self) -> salt.cache.Cache:
        return salt.cache.Cache(self._opts)

    @contextlib.contextmanager
    def _explaining(self, task: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of Salt's cache drivers has errors of its own.
            raise Failure(f"Cannot {task} in the master's cache: {error}") from error


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _address(value: object) -> str | None:
    """Give an address in its usual form, unless every machine could have it."""
    try:
        address = ipaddress.ip_address(str(value))
    except ValueError:
        return None
    common = address.is_loopback or address.is_link_local or address.is_unspecified
    return None if common else str(address)


def _instance_id(grains: Mapping[str, object]) -> str | None:
    for path in _INSTANCE_ID_GRAINS:
        found = salt.utils.data.traverse_dict(grains, path, None)
        if isinstance(found, str) and _INSTANCE_ID.fullmatch(found):
            return found
    return None
