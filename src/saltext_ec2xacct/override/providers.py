"""Finds the cloud provider that a query runs as."""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings

#: These decide where STS is asked. They are borrowed for that alone.
_STS_KEYS = ("location", "service_url", "sts_region")


@dataclass(frozen=True)
class Entry:
    alias: str
    #: The alias's settings for the product itself, which may be none.
    own: Mapping[str, Any] = field(repr=False)
    #: The settings that say who to be.
    identity: Mapping[str, Any] = field(repr=False)


def find(opts: Mapping[str, Any], provider: str | None, product: str) -> Entry:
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
    own, ec2 = known[alias].get(product, {}), known[alias].get("ec2", {})
    return Entry(alias, own, own if product == "ec2" else _borrowing(own, ec2, alias))


def _borrowing(own: Mapping[str, Any], ec2: Mapping[str, Any], alias: str) -> Mapping[str, Any]:
    if own.get("id") or own.get("aws_profile") or not ec2:
        return own
    stated = {
        key: value
        for key, value in own.items()
        if value is not None and key not in settings.SOURCE_KEYS
    }
    # One role's external id or account list says nothing of another role.
    lent = settings.SOURCE_KEYS if "role_arn" in stated else settings.IDENTITY_KEYS
    settings.reject_misspelt(ec2, f"Provider '{alias}'")
    return {key: ec2.get(key) for key in (*lent, *_STS_KEYS, "enabled")} | stated
