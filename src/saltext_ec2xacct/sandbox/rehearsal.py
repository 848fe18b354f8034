"""Copies a real salt-cloud configuration into the sandbox, and makes the accounts it names."""

import itertools
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import salt.config

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.sandbox.aws import AwsSandbox
from saltext_ec2xacct.sandbox.salt import SaltSandbox

#: These would lead out of the sandbox, or back into the real installation.
_LEFT_BEHIND = {
    *("cachedir", "conf_file", "extension_modules", "pki_dir", "root_dir", "sock_dir", "user"),
    *("default_include", "include", "master_config", "profiles_config", "providers_config"),
    *("cluster_pki_dir", "key_logfile", "log_file", "pidfile"),
    *("endpoint", "service_url", "deploy", "extends", "profiles", "providers"),
}


def prepare(source: pathlib.Path, scratch: SaltSandbox) -> dict[str, str]:
    """Gives the variables that the commands need beyond the sandbox's usual ones."""
    path = str(source / "cloud")
    opts = salt.config.cloud_config(path)
    providers = {
        alias: _portable(drivers["ec2"], "provider") | {"driver": "ec2"}
        for alias, drivers in opts["providers"].items()
        if "ec2" in drivers
    }
    if not providers:
        raise ConfigError(f"{source} has no provider with driver: ec2. Name another with -c DIR.")
    # Salt writes a profile's provider as alias:driver, and drops a profile that it reads so.
    profiles = {
        name: _portable(profile, "profile") | {"provider": profile["provider"].partition(":")[0]}
        for name, profile in opts["profiles"].items()
        if str(profile.get("provider")).endswith(":ec2")
    }
    main = salt.config.load_config(path, "SALT_CLOUD_CONFIG", path)
    main |= salt.config.include_config(opts["default_include"], path, verbose=False)
    main |= salt.config.include_config(main.get("include", []), path, verbose=False)
    scratch.configure("cloud", **_portable(main))
    # CloudClient ignores the main file's deploy.
    scratch.providers({alias: one | {"deploy": False} for alias, one in providers.items()})
    scratch.profiles(profiles)
    scratch.aws.habits.invent_missing = True
    credentials = scratch.write("aws-credentials", _make_accounts(scratch.aws, providers))
    return {"AWS_SHARED_CREDENTIALS_FILE": str(credentials)}


def _portable(held: dict[str, Any], *also: str) -> dict[str, Any]:
    """As plain data, since Salt's YAML loader has mapping types of its own."""
    kept = {key: value for key, value in held.items() if key not in {*_LEFT_BEHIND, *also}}
    return dict(json.loads(json.dumps(kept, default=str)))


def _identities(providers: dict[str, Any]) -> Iterator[settings.Identity]:
    for alias, provider in providers.items():
        try:
            yield settings.parse(provider, alias)
        except ConfigError:
            continue  # The command will say what is wrong with it.


def _make_accounts(aws: AwsSandbox, providers: dict[str, Any]) -> str:
    """Gives the text of an AWS credentials file for the named profiles."""
    spare = (str(number) for number in itertools.count(900000000001))
    homes: dict[settings.Source, str] = {}
    trusts: dict[str, set[str]] = {}
    credentials = ""
    # One without a role comes first, because its account guard says where its keys belong.
    for identity in sorted(_identities(providers), key=lambda one: len(one.hops)):
        source, hops = identity.source, identity.hops
        if source not in homes and (source.key_id or source.profile):
            guarded = () if hops else identity.allowed
            homes[source] = guarded[0] if guarded else next(spare)
            stated = (source.key_id, source.secret or "", source.token) if source.key_id else None
            partition = hops[0].partition if hops else "aws"
            keys = aws.add_user(homes[source], keys=stated, partition=partition)
            if source.profile:
                credentials += (
                    f"[{source.profile}]\naws_access_key_id = {keys.id}\n"
                    f"aws_secret_access_key = {keys.key}\n"
                )
        caller = homes.get(source, aws.master_account)
        for hop in hops:
            trusted = trusts.setdefault(hop.role_arn, set())
            trusted.add(caller)
            name = hop.role_arn.partition(":role/")[2]
            aws.add_role(hop.account_id, name, trusted, max_duration=43200, partition=hop.partition)
            caller = hop.account_id
    return credentials
