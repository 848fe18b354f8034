"""Finds the credentials that a role chain starts from."""

import pathlib
import shlex
import sys
from typing import Any

from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.identity.settings import Source

#: What botocore tries once a profile turns out to hold nothing: each is some other identity.
_FALLBACKS = ("env", "ec2-credentials-file", "boto-config", "container-role", "iam-role")


def load(source: Source, region: str) -> Any:
    """botocore credentials, which renew themselves where the source allows."""
    import botocore.credentials

    if source.key_id:
        return botocore.credentials.Credentials(source.key_id, source.secret, source.token)
    if source.kind == settings.METADATA:
        return _instance_role()
    return _from_aws_config(source.profile, region)


def _instance_role() -> Any:
    import botocore.credentials
    import botocore.session
    import botocore.utils

    session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    names = (
        "ec2_metadata_service_endpoint",
        "ec2_metadata_service_endpoint_mode",
        "ec2_metadata_v1_disabled",
    )
    fetcher = botocore.utils.InstanceMetadataFetcher(
        timeout=session.get_config_variable("metadata_service_timeout"),
        num_attempts=max(2, session.get_config_variable("metadata_service_num_attempts")),
        # An empty environment: the provider asks for this source, whatever a variable says.
        env={},
        config={name: session.get_config_variable(name) for name in names},
    )
    found = botocore.credentials.InstanceMetadataProvider(fetcher).load()
    if found is None:
        raise IdentityError(
            f"no instance role was found at {fetcher.get_base_url()}. Attach an instance profile "
            "to this machine (in a container, set the metadata hop limit to 2), or give id and "
            "key or aws_profile.",
            "NoInstanceRole",
        )
    return found


def _from_aws_config(profile: str | None, region: str) -> Any:
    import botocore.credentials
    import botocore.session

    session = botocore.session.Session(profile=profile)
    session.get_scoped_config()
    _detach_credential_processes(session.full_config["profiles"])
    resolver = botocore.credentials.create_credential_resolver(session, region_name=region)
    if profile:
        for name in _FALLBACKS:
            resolver.remove(name)
    found = resolver.load_credentials()
    if found is None:
        raise IdentityError(
            "the profile holds no credentials."
            if profile
            else "nothing was found in the environment, the AWS files, a container or an "
            "instance role. Give id and key, or aws_profile.",
            "NoCredentials",
        )
    if found.method == "assume-role":
        _refuse_mfa(session.full_config["profiles"], session.profile or "default")
    return found


def _detach_credential_processes(profiles: dict[str, dict[str, Any]]) -> None:
    detach = shlex.join([sys.executable, "-I", str(pathlib.Path(__file__).with_name("_detach.py"))])
    for profile in profiles.values():
        if "credential_process" in profile:
            profile["credential_process"] = f"{detach} {profile['credential_process']}"


def _refuse_mfa(profiles: dict[str, dict[str, Any]], name: str) -> None:
    seen = set()
    while name in profiles and name not in seen:
        seen.add(name)
        if "mfa_serial" in profiles[name] and "role_arn" in profiles[name]:
            raise IdentityError(
                f"profile {name} has mfa_serial, and the driver never prompts for a code. Use "
                "SSO, a credential_process, or temporary keys with token.",
                "MfaRequired",
            )
        name = profiles[name].get("source_profile", "")
