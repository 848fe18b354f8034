"""Finds the ``s3.*`` role and options, which Salt does not pass on to the signer."""

import functools
import logging
import os
from collections.abc import Iterator
from collections.abc import Mapping

from saltext_ec2xacct import values
from saltext_ec2xacct.config import access
from saltext_ec2xacct.config import links
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.config.sources import Files
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.override import callers

log = logging.getLogger(__name__)

_OF_THE_ROLE = ("role_arn", *settings.ROLE_OPTIONS, *settings.GUARD_KEYS)
_OPTIONS = ("token", "aws_profile", *_OF_THE_ROLE)
#: The master's or minion's options that choose or guard the account or region.
_CHOOSING = [f"s3.{key}" for key in ("keyid", "key", "location", "service_url", *_OPTIONS)]


def with_configuration(provider: Document, role_arn: object) -> tuple[Document, object]:
    """Give the settings and the role to sign with, given those that the call came with."""
    if set(provider) != {"id", "key"}:  # A caller other than salt.utils.s3 chose these.
        return provider, role_arn
    candidates = [found for found in _configurations(callers.current()) if _has_options(found)]
    for configured in candidates:
        if _key_id(configured.get("keyid")) == _key_id(provider["id"]):
            if configured.get("aws_profile") and not configured.get("keyid"):
                provider = {}  # Salt fills in the instance role where there are no keys.
            return _joined(provider, configured, _OPTIONS, role_arn), None
    for configured in candidates:
        # The s3 module passes the configured role even with a key from the command line.
        if role_arn and role_arn == configured.get("role_arn"):
            return _joined(provider, configured, _OF_THE_ROLE, role_arn), None
    if candidates:
        _warn_once(
            "An S3 call uses other credentials than s3.keyid names, so s3.role_arn and the "
            "options beside it do not apply to it. Give both the same keys if they should."
        )
    return provider, role_arn


def _configurations(caller: callers.Caller) -> list[Document]:
    """List the s3 settings in each of Salt's spellings, whole, so that keys and roles never mix."""
    _refuse_dead_links(caller.opts)
    in_opts = _prefixed(caller.opts)
    if caller.tag in ("fileserver", "pillar"):
        # A minion's pillar must not choose the master's role. Grains never choose any role.
        return [in_opts]
    dotted = _prefixed(caller.pillar.get("master")) | _prefixed(caller.pillar) | in_opts
    section = caller.pillar.get("s3")
    nested = {**(section if isinstance(section, Mapping) else {}), **in_opts}
    return [nested, dotted] if caller.fetching else [dotted, nested]


def _refuse_dead_links(opts: Document) -> None:
    """Refuse a link to nothing, for which Salt would fall back on the instance role."""

    def written() -> Iterator[Document]:
        if path := opts.get("conf_file"):
            files = Files.read("Configuration file", path, opts.get("default_include", ""))
            access.require(files.denied, os.path.dirname(path))
            yield files.content

    restored = links.restore(
        {key: opts[key] for key in _CHOOSING if key in opts}, written(), _CHOOSING
    )
    for key, value in restored.items():
        values.refuse_link(value, key)


def _prefixed(source: object) -> dict[str, object]:
    if not isinstance(source, Mapping):
        return {}
    return {
        key[3:]: source[key] for key in source if isinstance(key, str) and key.startswith("s3.")
    }


def _has_options(configured: Document) -> bool:
    found = any(not values.is_unset(configured.get(key)) for key in _OPTIONS)
    # A pillar named s3 may be some formula's, with account lists of its own.
    settings.reject_misspelt(configured, "The s3 settings", guards=found)
    for key in ("aws_profile", "allowed_account_ids"):
        # An empty value is usually a template variable that was not set.
        if configured.get(key) in ("", []):
            raise ConfigError(f"s3.{key} is empty. Fill it in or remove it.")
    if configured.get("role_arn", False) in ("", [], None):
        _warn_once("s3.role_arn is empty, so S3 is called without a role. Fill it in or remove it.")
    return found


def _key_id(value: object) -> str:
    return str(value or settings.INSTANCE_ROLE)


def _joined(
    provider: Document, configured: Document, keys: tuple[str, ...], role_arn: object
) -> Document:
    options = values.without_unset({key: configured.get(key) for key in keys})
    return {**provider, **options, **({} if role_arn is None else {"role_arn": role_arn})}


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)
