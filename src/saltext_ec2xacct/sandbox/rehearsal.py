"""Copies a real salt-cloud configuration into the sandbox, less what would lead out of it."""

import json
import pathlib
from typing import Any

import salt.config

from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.sandbox import guests
from saltext_ec2xacct.sandbox.accounts import Accounts
from saltext_ec2xacct.sandbox.salt import SaltSandbox

#: These would lead out of the sandbox, or back into the real installation.
_LEFT_BEHIND = {
    *("cachedir", "conf_file", "extension_modules", "pki_dir", "root_dir", "sock_dir", "user"),
    *("default_include", "include", "master_config", "profiles_config", "providers_config"),
    *("cluster_pki_dir", "key_logfile", "log_file", "pidfile"),
    *("endpoint", "service_url", "deploy", "extends", "profiles", "providers"),
    *("ec2_records", "ec2_records_dir"),
    # If a map turns deploy back on, it must meet a port that the guard refuses.
    *("ssh_gateway", "ssh_gateway_port", "ssh_port", "winrm_port"),
}


def prepare(source: pathlib.Path, scratch: SaltSandbox) -> dict[str, str]:
    """Copy the configuration, make what it names, and give the variables that commands need."""
    accounts = Accounts(scratch)
    accounts.make(copy(source, scratch))
    pretend_ready(scratch)
    return accounts.environment()


def pretend_ready(scratch: SaltSandbox) -> None:
    """Have whatever a profile names exist, and give the master a key for new hosts to trust."""
    scratch.aws.habits.invent_missing = True
    (scratch.pki_dir / "master.pub").write_text(guests.new_public_key(), encoding="ascii")


def needs_login(cloud: CloudFiles) -> bool:
    """Tell whether some profile would deploy by logging in, if the main file let it."""
    return any(
        settings.get("deploy", True) and not _is_scripted(settings)
        for settings in _layered(cloud, {**cloud.config.opts, "deploy": True}).values()
    )


def _layered(cloud: CloudFiles, main: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each ec2 profile's settings, over its provider's and the main file's."""
    return {
        name: {**main, **provider.settings, **profile}
        for provider in cloud.config.providers.values()
        for name, profile in provider.profiles.items()
    }


def _is_scripted(settings: dict[str, Any]) -> bool:
    return str(settings.get("deploy_method")).strip().lower() in ("ssm", "userdata")


def copy(source: pathlib.Path, scratch: SaltSandbox) -> CloudFiles:
    """Copy the main cloud file, the ec2 providers and their profiles, and give the original."""
    path = str(source / "cloud")
    cloud = CloudFiles(source)
    cloud.require_whole()  # The copy would lack the faulty file, and pass for sound.
    opts = cloud.config.opts
    providers = {
        alias: _portable(drivers["ec2"], "provider") | {"driver": "ec2"}
        for alias, drivers in opts["providers"].items()
        if "ec2" in drivers
    }
    if not providers:
        raise ConfigError(f"{source} has no provider with driver: ec2. Name another with -c DIR.")
    main = salt.config.load_config(path, "SALT_CLOUD_CONFIG", path)
    main |= salt.config.include_config(opts["default_include"], path, verbose=False)
    main |= salt.config.include_config(main.get("include", []), path, verbose=False)
    main["deploy_scripts_search_path"] = opts["deploy_scripts_search_path"]
    scratch.configure("cloud", **_portable(main))
    # A provider's own deploy beats the main file's.
    scratch.providers({alias: entry | {"deploy": False} for alias, entry in providers.items()})
    profiles = _profiles(cloud)
    # A deploy without a login reaches only the sandbox, whose hosts pretend to run the script.
    for name, settings in _layered(cloud, main).items():
        if name in profiles and _is_scripted(settings):
            profiles[name]["deploy"] = settings.get("deploy", True)
    scratch.profiles(profiles)
    return cloud


def _profiles(cloud: CloudFiles) -> dict[str, Any]:
    # Salt writes a profile's provider as alias:driver, and drops a profile that it reads so.
    found = {
        name: _portable(profile, "profile") | {"provider": profile["provider"].partition(":")[0]}
        for name, profile in cloud.config.opts["profiles"].items()
        if str(profile.get("provider")).endswith(":ec2")
    }
    # The runners report a profile that has no provider, and excuse one that is only extended.
    for name, provider in cloud.orphans.items():
        found[name] = _portable(cloud.written_profiles[name]) | {"provider": provider}
    for name, profile in found.items():
        if (base := cloud.written_profiles.get(name, {}).get("extends")) in found:
            profile["extends"] = base
    return found


def _portable(settings: dict[str, Any], *also: str) -> dict[str, Any]:
    """Give the settings to keep as plain data, since Salt's YAML loader has types of its own."""
    kept = {key: value for key, value in settings.items() if key not in {*_LEFT_BEHIND, *also}}
    return dict(json.loads(json.dumps(kept, default=str)))
