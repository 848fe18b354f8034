"""Refuses a near miss of a key that chooses the account. Ignoring it would choose another."""

import functools
from collections.abc import Iterable

from saltext_ec2xacct import spelling
from saltext_ec2xacct.errors import ConfigError

#: What boto3, Terraform and Ansible call the keys of a source.
SOURCE_SYNONYMS = {
    "id": ("aws_access_key_id", "aws_access_key", "access_key_id", "access_key", "keyid"),
    "key": ("aws_secret_access_key", "aws_secret_key", "secret_access_key", "secret_key"),
    "token": ("aws_session_token", "session_token", "security_token"),
    "aws_profile": ("profile_name",),
}
#: In a host, the words for a source may be the user's own, for templates.
_IN_HOST = ("provider", "extends", "aws_profile")
_IN_PROVIDER = {
    **{key: key for key in ("extends", "enabled", *SOURCE_SYNONYMS)},
    **{other: key for key, others in SOURCE_SYNONYMS.items() for other in others},
    "profile": "aws_profile",
}


def refuse(keys: Iterable[object], where: str, *, in_provider: bool = False) -> None:
    """Check the keys of a host or of a provider. ``settings`` checks for roles and guards."""
    for key in keys:
        if meant := _meant(str(key), in_provider):
            raise ConfigError(
                f"{where}: {key!r} is not a setting, and ignoring it could reach the wrong "
                f"account. Write {meant}."
            )


@functools.cache
def _meant(key: str, in_provider: bool) -> str | None:
    meanings = _IN_PROVIDER if in_provider else {name: name for name in _IN_HOST}
    if key == "profiles":  # Salt keeps a provider's profiles there.
        return None
    found = (ours for word, ours in meanings.items() if spelling.is_slip(key, word))
    return next((ours for ours in found if ours != key), None)
