"""Finds the cloud provider that a query runs as."""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct import values
from saltext_ec2xacct.config import links
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.override import callers

#: These keys of an alias's ec2 provider decide where STS is asked, and are used for nothing else.
_STS_KEYS = ("location", "service_url", "sts_region")


@dataclass(frozen=True)
class Entry:
    alias: str
    #: The alias's settings for the product itself, which may be none.
    own: Document = field(repr=False)
    #: The settings that say who to be.
    identity: Document = field(repr=False)


def find(opts: Document, provider: str | None, product: str) -> Entry:
    # Without a name, Salt takes the provider of ``salt-cloud -f``, or one named as the product.
    named = provider or (opts.get("function") or (None, product))[1]
    alias = str(named).partition(":")[0]
    known = {
        name: drivers
        for name, drivers in (opts.get("providers") or {}).items()
        if product in drivers or "ec2" in drivers
    }
    if alias not in known:
        raise ConfigError(
            f"There is no provider named {alias!r} for {product}, so there is no account to "
            "call. Pass the cloud configuration as opts, and one of its providers as provider"
            + (f": {', '.join(sorted(known))}." if known else ".")
        )
    sources = Sources.of(opts)
    own, ec2 = (
        links.restore(known[alias].get(driver, {}), sources.provider_lineage(alias, driver))
        for driver in (product, "ec2")
    )
    settings.refuse_links(own, f"Provider '{alias}'")
    values.refuse_link(links.main_location(opts, sources), "Cloud option location")
    return Entry(alias, own, own if product == "ec2" else _borrowing(own, ec2, alias))


def refuse_dead_links(provider: Document, where: str) -> None:
    """Refuse a link that resolves to nothing, in settings that come without their alias."""
    settings.refuse_links(provider, where)
    if all(provider.get(key, True) for key in settings.ACCOUNT_KEYS):
        return
    opts = callers.current().opts
    for alias, drivers in (opts.get("providers") or {}).items():
        for driver in drivers if isinstance(drivers, Mapping) else ():
            if drivers[driver] == provider:
                lineage = Sources.of(opts).provider_lineage(alias, driver)
                settings.refuse_links(links.restore(provider, lineage), f"Provider '{alias}'")


def _borrowing(own: Document, ec2: Document, alias: str) -> Document:
    if own.get("id") or own.get("aws_profile") or not ec2:
        return own
    explicit = {
        key: value
        for key, value in own.items()
        if value is not None and key not in settings.SOURCE_KEYS
    }
    # One role's external id or account list says nothing of another role.
    lent = settings.SOURCE_KEYS if "role_arn" in explicit else settings.IDENTITY_KEYS
    settings.reject_misspelt(ec2, f"Provider '{alias}'")
    return {key: ec2.get(key) for key in (*lent, *_STS_KEYS, "enabled")} | explicit
