"""Finds what a provider states to no effect, where that may change its account or region."""

import contextlib
from collections.abc import Iterator
from collections.abc import Mapping

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.identity.settings import GUARD_KEYS
from saltext_ec2xacct.spelling import KeyWarning

_CHOOSING = ("id", "key", "aws_profile", "location", *GUARD_KEYS)
#: Unlike id, key and location, no tag or minion setting would have these names.
_NEVER_NESTED = ("aws_profile", "external_id", *GUARD_KEYS)


def of_provider(provider: Provider, sources: Sources) -> list[KeyWarning]:
    """List a provider's warnings. One about its role costs a call to STS, to name the account."""
    warnings = spelling.ignored(provider.where, keys.slips(provider.settings, in_provider=True))
    warnings += (KeyWarning(f"{provider.where}: {fault}") for fault in _lost(provider, sources))
    if fault := _lost_role(provider, sources):
        warnings.append(
            KeyWarning(
                f"{provider.where}: role_arn {fault}, so the provider reaches "
                f"{_account_reached(provider)}. State the role beside driver, or write "
                "role_arn: False for none."
            )
        )
    return warnings


def of_main_file(sources: Sources) -> list[KeyWarning]:
    """List the main cloud file's slips for the few keys there that choose or guard."""
    slips = keys.slips(sources.main.content)
    meant = ("location", "strict_keys", "unique_names")
    return spelling.ignored(
        "The main cloud file", {key: slips[key] for key in slips if slips[key] in meant}
    )


def _lost(provider: Provider, sources: Sources) -> Iterator[str]:
    """Describe the credentials, guards and region that are left blank or indented too far."""
    settings = provider.settings
    for key in _CHOOSING:
        if key in settings and values.is_unset(settings[key]):
            stating = next((e for e in sources.provider_lineage(provider.alias) if key in e), {})
            if "extends" not in stating:  # There a blank is the way to drop what is inherited.
                yield f"{key} has no value, and so no effect. Give it one, or remove the line."
    for outer, nested in settings.items():
        if isinstance(nested, Mapping) and outer not in ("role_arn", "profiles"):
            for key in _NEVER_NESTED:
                if key in nested and key not in settings:
                    yield f"{key} is indented under {outer}. State it beside driver."


def _lost_role(provider: Provider, sources: Sources) -> str | None:
    """Say how a role that was probably meant came to have no effect."""
    role = provider.settings.get("role_arn")
    if role is False:
        return None
    for key, value in provider.settings.items():
        nested = isinstance(value, Mapping) and key not in ("role_arn", "profiles")
        # With a role that it inherits, the provider is in the account of the one that it extends.
        if nested and "role_arn" in value and not (role and _states_role(provider, sources)):
            return f"is indented under {key}"
    if role is not None:
        return None
    if "role_arn" in provider.settings:
        stating = (e for e in sources.provider_lineage(provider.alias) if "role_arn" in e)
        return None if "extends" in next(stating, {}) else "has no value"
    return "in the main cloud file is ignored" if sources.main.content.get("role_arn") else None


def _states_role(provider: Provider, sources: Sources) -> bool:
    return "role_arn" in next(sources.provider_lineage(provider.alias), provider.settings)


def _account_reached(provider: Provider) -> str:
    with contextlib.suppress(Failure):  # Whatever uses the provider reports it.
        if account_id := provider.account().find_id():
            return f"account {account_id}"
    return "the account of its own credentials"
