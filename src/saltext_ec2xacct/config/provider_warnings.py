"""Finds what a provider states to no effect, where that may change its account or region."""

from collections.abc import Iterator
from collections.abc import Mapping

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.identity.settings import GUARD_KEYS
from saltext_ec2xacct.spelling import KeyWarning

#: If one of these keys is blank, calls reach another account or have no guard.
_CHOOSING = ("id", "key", "aws_profile", "allowed_account_ids")
#: These keys are a mistake wherever they are nested. id, key and location could be tags.
_NEVER_NESTED = ("aws_profile", "external_id", *GUARD_KEYS)


def of_provider(provider: Provider, sources: Sources) -> list[KeyWarning]:
    """List a provider's warnings."""
    warnings = spelling.ignored(provider.where, keys.slips(provider.settings, in_provider=True))
    blanks = _blank(provider, sources, ("location", "forbidden_account_ids"))
    return warnings + [KeyWarning(f"{provider.where}: {fault}") for fault in blanks]


def refuse_lost(sources: Sources, provider: Provider) -> None:
    """Refuse a role, source or guard that is blank or misplaced, and so would have no effect."""
    if fault := _lost_role(provider, sources):
        raise ConfigError(
            f"{provider.where}: role_arn {fault}, so calls could reach the wrong account. State "
            "the role beside driver, or write role_arn: False for none."
        )
    # Beside an AWS profile, which chooses the source, a blank key pair loses nothing.
    spare = ("id", "key") if provider.settings.get("aws_profile") else ()
    choosing = tuple(key for key in _CHOOSING if key not in spare)
    if faults := [*_blank(provider, sources, choosing), *_nested(provider)]:
        raise ConfigError(f"{provider.where}: {' '.join(faults)}")


def of_main_file(sources: Sources) -> list[KeyWarning]:
    """List the main cloud file's slips for the few keys there that choose or guard."""
    slips = keys.slips(sources.main.content)
    meant = ("ec2_records", "location", "strict_keys", "unique_names")
    return spelling.ignored(
        "The main cloud file", {key: slips[key] for key in slips if slips[key] in meant}
    )


def _blank(provider: Provider, sources: Sources, among: tuple[str, ...]) -> Iterator[str]:
    """Describe each of these keys that is left blank."""
    settings = provider.settings
    for key in among:
        if key in settings and values.is_unset(settings[key]):
            stating = next((e for e in sources.provider_lineage(provider.alias) if key in e), {})
            if "extends" not in stating:  # With extends, a blank drops the inherited value.
                yield f"{key} has no value, and so no effect. Give it one, or remove the line."


def _nested(provider: Provider) -> Iterator[str]:
    """Describe the credentials and guards that are indented too far."""
    settings = provider.settings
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
