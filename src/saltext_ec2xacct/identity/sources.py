"""Finds the credentials that a role chain starts from."""

import bisect
import json
import math
import pathlib
import shlex
import sys
import time
from typing import Any

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.identity import quiet
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.identity.sessions import Grant
from saltext_ec2xacct.identity.settings import Connection
from saltext_ec2xacct.identity.settings import Source
from saltext_ec2xacct.identity.transport import Keys

#: The settings of each profile in the AWS files, by its name.
_Profiles = dict[str, dict[str, Any]]
#: The sources that botocore tries after a profile with no credentials. Each is another identity.
_FALLBACKS = ("env", "ec2-credentials-file", "boto-config", "container-role", "iam-role")


def load(source: Source, region: str, connection: Connection) -> Grant:
    """Load a source afresh: botocore's fetchers hold sockets, which a fork must not share."""
    if source.key_id and source.secret:
        return Grant(Keys(source.key_id, source.secret, source.token))
    try:
        with quiet.botocore_silenced():
            if source.kind == settings.METADATA:
                found = _instance_role()
            else:
                found = _from_aws_config(source.profile, region, connection)
            frozen = found.get_frozen_credentials()
            expires = _expiry(found)
    # A credential source runs other people's code, which may raise anything.
    except Exception as error:
        code, hint = _diagnose(error)
        message = f"has no credentials from its {source}: {str(error).strip()} {hint}"
        raise IdentityError(message.strip(), code, transient=_is_outage(error)) from None
    return Grant(Keys(frozen.access_key, frozen.secret_key, frozen.token), expires)


def _expiry(credentials: Any) -> float | None:
    """Search for the expiry: botocore tells only whether it is within so many seconds."""
    if not hasattr(credentials, "refresh_needed"):
        return None
    seconds = range(2**31)
    too_long = bisect.bisect_left(seconds, True, key=credentials.refresh_needed)
    return math.ceil(time.time() + too_long - 1) if too_long < len(seconds) else None


def _is_outage(error: Exception) -> bool:
    response = getattr(error, "response", None)
    metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    return bool(metadata.get("HTTPStatusCode", 0) >= 500)


def _diagnose(error: Exception) -> tuple[str, str]:
    """Give a code for the failure, and the likely fix."""
    import botocore.exceptions

    if isinstance(error, IdentityError):
        return error.code, ""
    name = type(error).__name__
    if "SSO" in name or name == "TokenRetrievalError":
        return name, "Run `aws sso login` as the user that Salt runs as."
    if isinstance(error, botocore.exceptions.ProfileNotFound):
        return name, "(Salt reads the AWS files of the user that it runs as, or AWS_CONFIG_FILE.)"
    if isinstance(error, json.JSONDecodeError):
        return name, "(A credential_process must print its JSON and nothing else.)"
    if isinstance(error, botocore.exceptions.ConnectionError | botocore.exceptions.HTTPClientError):
        return UNREACHABLE, "(Check the network, proxy and endpoint settings.)"
    if isinstance(error, botocore.exceptions.ClientError):
        code = error.response.get("Error", {}).get("Code") or name
        return code, "(Check that the source's own role trusts it, and that its token is current.)"
    return name, ""


def _instance_role() -> Any:
    import botocore.credentials
    import botocore.utils

    session = transport.new_session(no_profile=True)
    names = (
        "ec2_metadata_service_endpoint",
        "ec2_metadata_service_endpoint_mode",
        "ec2_metadata_v1_disabled",
    )
    fetcher = botocore.utils.InstanceMetadataFetcher(
        timeout=session.get_config_variable("metadata_service_timeout"),
        num_attempts=max(2, session.get_config_variable("metadata_service_num_attempts")),
        # The provider asks for the instance role, so AWS_EC2_METADATA_DISABLED must not apply.
        env={},
        config={name: session.get_config_variable(name) for name in names},
    )
    if not _bypass_proxies(fetcher, session):
        raise _only_by_proxy()
    found = botocore.credentials.InstanceMetadataProvider(fetcher).load()
    if found is None:
        raise IdentityError(
            f"no instance role was found at {fetcher.get_base_url()}. Attach an instance profile "
            "to this machine (in a container, set the metadata hop limit to 2), or give id and "
            "key or aws_profile.",
            "NoInstanceRole",
        )
    return found


def _bypass_proxies(fetcher: Any, session: Any) -> bool:
    """Have the metadata service asked directly, and tell whether it will be.

    A proxy would answer with its own machine's role. botocore has no public way to turn one off,
    so should its private names change, the service may be asked only where no proxy applies.
    """
    import botocore.httpsession
    import botocore.utils

    if hasattr(fetcher, "_session"):
        timeout = session.get_config_variable("metadata_service_timeout")
        fetcher._session = botocore.httpsession.URLLib3Session(timeout=timeout, proxies={})
        return True
    stated = session.get_config_variable("ec2_metadata_service_endpoint")
    ipv6 = botocore.utils.resolve_imds_endpoint_mode(session) == "ipv6"
    usual = botocore.utils.METADATA_BASE_URL_IPv6 if ipv6 else botocore.utils.METADATA_BASE_URL
    return not {"http", "https"} & botocore.utils.get_environ_proxies(stated or usual).keys()


def _only_by_proxy() -> IdentityError:
    return IdentityError(
        "this botocore would ask a proxy for the instance role, and get that machine's. Add the "
        "metadata service's address, usually 169.254.169.254, to no_proxy.",
        "NoInstanceRole",
    )


def _from_aws_config(profile: str | None, region: str, connection: Connection) -> Any:
    import botocore.credentials

    session = transport.new_session(profile)
    session.get_scoped_config()
    session.set_default_client_config(transport.client_config(connection, attempts=3))
    _detach_credential_processes(session.full_config["profiles"])
    chain = _chain(session.full_config["profiles"], session.profile or "default")
    resolver = botocore.credentials.create_credential_resolver(session, region_name=region)
    # A profile's credential_source uses this fetcher too. The container's fetcher uses no proxy.
    fetcher = getattr(resolver.get_provider("iam-role"), "_role_fetcher", None)
    direct = _bypass_proxies(fetcher, session)
    if not direct:
        if any(
            own.get("credential_source", "").lower() == "ec2instancemetadata"
            for own in chain.values()
        ):
            raise _only_by_proxy()
        resolver.remove("iam-role")
    if profile:
        for name in _FALLBACKS:
            resolver.remove(name)
    found = resolver.load_credentials()
    if found is None and not (direct or profile):
        raise _only_by_proxy()
    if found is None:
        raise IdentityError(
            "the profile holds no credentials."
            if profile
            else "nothing was found in the environment, the AWS files, a container or an "
            "instance role. Give id and key, or aws_profile.",
            "NoCredentials",
        )
    if found.method == "assume-role":
        _refuse_mfa(chain)
    return found


def _detach_credential_processes(profiles: _Profiles) -> None:
    detach = shlex.join([sys.executable, "-I", str(pathlib.Path(__file__).with_name("_detach.py"))])
    for profile in profiles.values():
        if "credential_process" in profile:
            profile["credential_process"] = f"{detach} {profile['credential_process']}"


def _chain(profiles: _Profiles, name: str) -> _Profiles:
    """Give a profile, and each one that it takes its source credentials from."""
    found: _Profiles = {}
    while name in profiles and name not in found:
        found[name] = profiles[name]
        name = profiles[name].get("source_profile", "")
    return found


def _refuse_mfa(chain: _Profiles) -> None:
    for name, profile in chain.items():
        if "mfa_serial" in profile and "role_arn" in profile:
            raise IdentityError(
                f"profile {name} has mfa_serial, and the driver never prompts for a code. Use "
                "SSO, a credential_process, or temporary keys with token.",
                "MfaRequired",
            )
