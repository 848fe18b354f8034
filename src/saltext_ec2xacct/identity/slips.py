"""Refuses a near miss of a key that chooses the account. Ignoring it would choose another."""

import functools
from collections.abc import Iterable

from saltext_ec2xacct import spelling
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import provider_keys

#: In a host, the words for a source may be the user's own, for templates.
_IN_HOST = ("provider", "extends", "aws_profile")
_IN_PROVIDER = {
    **{key: key for key in ("extends", "enabled", *provider_keys.SOURCE)},
    **{other: key for key, source in provider_keys.SOURCE.items() for other in source.other_names},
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
