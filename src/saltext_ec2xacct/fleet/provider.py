"""A configured provider, and the regions that it is searched in."""

import dataclasses
import functools
from collections.abc import Callable
from collections.abc import Mapping
from dataclasses import dataclass

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings as identity_settings
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.identity.settings import Identity
from saltext_ec2xacct.identity.settings import RawSettings
from saltext_ec2xacct.settings import table

DEFAULT_REGION: str = table.SETTINGS["location"].default


@dataclass
class Provider:
    alias: str
    settings: RawSettings
    profiles: Mapping[str, RawSettings]
    host_id: Callable[[], str]
    #: ``-L`` or the main cloud file's ``location``, which beats every other region.
    override: object = None
    #: A check that raises for a mistake which shows only in the files as they are written.
    vet: Callable[["Provider"], None] | None = None

    @property
    def where(self) -> str:
        return f"Provider '{self.alias}'"

    @property
    def enabled(self) -> bool:
        """Tell whether it is in use. A bad value counts as True, so ``identity`` reports it."""
        try:
            return self._enabled()
        except ConfigError:
            return True

    def _enabled(self) -> bool:
        values.refuse_link(self.settings.get("enabled"), f"{self.where}: enabled")
        return bool(table.read(self.settings, "enabled", self.where))

    def as_enabled(self) -> "Provider":
        """Give a copy that can be called, for the commands that only ask who a provider is."""
        return dataclasses.replace(self, settings={**self.settings, "enabled": None}, profiles={})

    @functools.cached_property
    def identity(self) -> Identity:
        if not self._enabled():
            raise ConfigError(f"{self.where} has enabled: False. Enable it, or use another.")
        identity_settings.refuse_slips(self.settings, self.where, in_provider=True)
        identity = identity_settings.parse(self.settings, self.where)
        if self.vet:
            self.vet(self)
        return identity

    def stated_region(self, location: object = None, where: str = "") -> str | None:
        """Give the region that is set. ``location`` is a profile's or argument's, at ``where``."""
        for value, source in (
            (self.override, "-L or location"),
            (location, f"{where}: location"),
            (self.settings.get("location"), f"{self.where}: location"),
        ):
            if not values.is_unset(value):
                return values.region(value, source)
        return None

    def region(self, location: object = None, where: str = "") -> str:
        return self.stated_region(location, where) or DEFAULT_REGION

    def regions(self) -> list[str]:
        """List the regions that listings look in."""
        if self.override:
            return [self.region()]
        extra = table.read(self.settings, "locations", self.where)
        return list(dict.fromkeys([self.region(), *self._profile_regions(), *extra]))

    def _profile_regions(self) -> list[str]:
        return [
            self.region(profile.get("location"), f"Profile '{name}'")
            for name, profile in self.profiles.items()
        ]

    def only_by_default(self, region: str) -> bool:
        """Tell whether nothing in the configuration points at a region that is searched."""
        return (
            region == DEFAULT_REGION
            and self.stated_region() is None
            and bool(self.profiles)
            and region not in self._profile_regions()
            and region not in table.read(self.settings, "locations", self.where)
        )

    def account(self, region: str | None = None) -> Account:
        return Account(
            self.alias, self.identity, region or self.region(), self.host_id, self.stated_region()
        )
