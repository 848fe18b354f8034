"""Turns a provider's settings into keys, and signs a request with those."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import quiet
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.identity.settings import RawSettings
from saltext_ec2xacct.override import endpoints
from saltext_ec2xacct.override import providers
from saltext_ec2xacct.override import stock

log = logging.getLogger(__name__)

#: Key id, secret, and token or "".
Triple = tuple[str, str, str]

#: Stands for the alias in errors, where the caller gave only the settings.
UNNAMED = "salt.utils.aws"
#: The settings that Salt's own code would ignore, or handle less safely.
OPTIONS = (*(key for key in settings.IDENTITY_KEYS if key not in ("id", "key")), "enabled")


class _Resolved(dict[str, str]):
    """Settings whose keys are final. Salt's signer asks ``creds`` again, and gets these."""

    def __init__(self, keys: Triple) -> None:
        super().__init__(zip(("id", "key", "token"), keys, strict=True))


def resolve(
    provider: RawSettings,
    role_arn: object = None,
    location: str | None = None,
    alias: str = UNNAMED,
) -> Triple:
    """Give the keys at the end of the provider's own roles and then ``role_arn``."""
    if isinstance(provider, _Resolved):
        return provider["id"], provider["key"], provider["token"]
    role_arn = None if role_arn is False else role_arn
    where = f"Provider '{alias}'"
    if not values.mapping(provider, where) and role_arn is None:
        # The caller's look-up has probably missed, and the default chain may be another account.
        raise ConfigError(f"{where}: the settings are empty. Pass those of a cloud provider.")
    settings.reject_misspelt(provider, where)
    providers.refuse_dead_links(provider, where)
    if role_arn is None and _is_plain(provider):
        return _from_salt(provider)
    return _from_account(provider, role_arn, location, alias)


def _is_plain(provider: RawSettings) -> bool:
    pair = provider.get("id"), provider.get("key")
    has_source = all(pair) or settings.INSTANCE_ROLE in pair
    return has_source and all(provider.get(key) is None for key in OPTIONS)


def _from_salt(provider: RawSettings) -> Triple:
    keys: Triple = stock.original.creds({"id": provider.get("id"), "key": provider.get("key")})
    if settings.INSTANCE_ROLE in keys:
        log.warning(
            "No instance role was found, so AWS will refuse this call. Attach an instance "
            "profile to this machine, or configure keys."
        )
    return keys


def _from_account(
    provider: RawSettings, role_arn: object, location: str | None, alias: str
) -> Triple:
    # Imported late, so that a host with plain keys loads none of the driver.
    from saltext_ec2xacct.config.cloud import host_id
    from saltext_ec2xacct.fleet.provider import Provider
    from saltext_ec2xacct.identity.account import Account

    if role_arn is not None and provider.get("role_arn") in (None, False):
        # The provider has no role of its own, so its role options apply to this role.
        provider, role_arn = {**provider, "role_arn": role_arn}, None
    configured = Provider(alias, provider, {}, host_id)
    identity = configured.identity
    if role_arn is not None:
        identity = _extended(identity, role_arn, configured.where)
    partition = identity.hops[0].partition if identity.hops else "aws"
    region = configured.stated_region() or location or endpoints.main_region(partition)
    keys = Account(alias, identity, region, host_id).keys()
    return keys.key_id, keys.secret, keys.token or ""


def _extended(identity: settings.Identity, role_arn: object, where: str) -> settings.Identity:
    if role_arn == identity.hops[-1].role_arn:  # Few roles may assume themselves again.
        return identity
    further = settings.parse({"role_arn": role_arn, "sts_region": identity.sts_region}, where)
    return dataclasses.replace(identity, hops=identity.hops + further.hops)


def sign_version_4(
    method: str,
    address: endpoints.Address,
    params: Mapping[str, Any],
    keys: Triple,
    **options: Any,
) -> tuple[dict[str, str], str]:
    """Sign with Salt's own signer, so that requests stay the same to the byte."""
    headers, url = stock.original.sig4(
        method,
        address.host,
        dict(params),
        _Resolved(keys),
        uri=address.path,
        requesturl=address.url,
        **options,
    )
    return headers, url


def sign_version_2(
    method: str, endpoint: str, params: Mapping[str, Any], keys: Triple
) -> dict[str, Any]:
    """Sign with botocore's signer, since Salt's raises TypeError on Python 3."""
    from saltext_ec2xacct.identity import transport

    transport.import_botocore()
    import botocore.auth
    import botocore.awsrequest
    import botocore.credentials

    url = endpoints.Address.of(endpoint).url
    request = botocore.awsrequest.AWSRequest(method, url, params=dict(params))
    with quiet.botocore_silenced():
        botocore.auth.SigV2Auth(botocore.credentials.Credentials(*keys)).add_auth(request)
    return dict(request.params)
