"""Keeps secrets out of events and results."""

import copy
from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

import salt.config

from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document

HIDDEN = "<redacted>"

_AWS_SECRETS = ("id", "key", "token", "external_id")
#: What other tools call them. The driver does not read these, but they are secrets all the same.
_MISNAMED_SECRETS = (*keys.OTHER_NAMES["key"], *keys.OTHER_NAMES["token"])
_CREDENTIALS = (
    *("priv_key", "master_pem", "password", "sudo_password", "win_password"),
    "ssh_gateway_password",
)
_DEPLOY_SECRETS = ("userdata", "UserData", *_CREDENTIALS, *_MISNAMED_SECRETS)
#: What Salt's deploy reads from the options, and the master's address, which scripts often use.
_DEPLOY_OPTIONS = (
    *("conf_file", "sock_dir", "pki_dir", "cachedir", "transport", "hash_type", "parallel"),
    *("start_action", "keep_tmp", "deploy_scripts_search_path", "hard_timeout", "keysize"),
    *("ssh_agent", "use_sftp", "file_transport", "enable_cloud_grains", "deploy_command"),
    *("minion", "master", "grains", "master_finger", "make_master", "make_minion", "tmp_dir"),
    *("os", "script_args", "script_env", "inline_script", "preflight_cmds", "file_map", "tty"),
    *("sudo", "sudo_password", "password", "master_sign_pub_file", "force_minion_config"),
    *("smb_port", "winrm_use_ssl", "preseed_minion_keys", "interface", "publish_port", "ret_port"),
)
_NAMING = ("name", "profile", "provider", "driver")

Options = dict[str, Any]


def _hiding(value: object, names: tuple[str, ...]) -> object:
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if key in names and item else _hiding(item, names)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_hiding(item, names) for item in value]
    return copy.deepcopy(value)


def without_aws_secrets(settings: Document) -> Options:
    """Copy settings, less their own credentials and any other provider's or profile's."""
    kept = {
        key: value
        for key, value in settings.items()
        if key not in (*_AWS_SECRETS, "profiles", "providers") and not str(key).startswith("EC2.")
    }
    if "role_arn" in kept:
        kept["role_arn"] = _hiding(kept["role_arn"], _AWS_SECRETS)
    return kept


def for_publishing(settings: Document) -> Options:
    """Copy settings for an event or a result. Dotted keys are Salt's modules', such as s3.key."""
    return {
        key: HIDDEN if key in _DEPLOY_SECRETS and value else _hiding(value, _DEPLOY_SECRETS)
        for key, value in without_aws_secrets(settings).items()
        if "." not in str(key)
    }


def for_templates(opts: Document) -> Options:
    """Copy the options for a template, which may print them, less the providers' secrets."""
    profiles = {name: without_aws_secrets(entry) for name, entry in opts["profiles"].items()}
    return without_aws_secrets(opts) | {"id": opts.get("id"), "providers": {}, "profiles": profiles}


def for_deploy(host: HostConfig) -> tuple["Private", Options]:
    """Give the ``vm`` and the ``opts`` for Salt's bootstrap, which publishes the first.

    Of the master's options, ``opts`` has those that a deploy reads. Both keep people's own keys.
    """
    opts, provider = host.config.opts, host.ours
    main = host.config.sources.main.content
    vm = Private(_without_bare_mappings(without_aws_secrets(host.layered)))
    # With -p, core merges the main file into the host, or the master's if there is none.
    needed = {*_DEPLOY_OPTIONS, *_NAMING, *keys.KNOWN, *provider.settings, *host.profile}
    vm.unpublished = {
        key
        for key, value in vm.items()
        if key in opts
        and key not in needed
        and (key not in main or isinstance(value, Mapping | list))
    }
    allowed = {
        key: value
        for key, value in without_aws_secrets(opts).items()
        if key in needed or key in main or key not in salt.config.DEFAULT_MASTER_OPTS
    }
    profile = _without_bare_mappings(without_aws_secrets(host.profile))
    return vm, allowed | {
        "id": opts.get("id"),
        "providers": {provider.alias: {DRIVER: without_aws_secrets(provider.settings)}},
        "profiles": {vm.get("profile"): profile},
    }


def _without_bare_mappings(settings: Options) -> Options:
    """Drop a ``grains:`` or ``minion:`` with nothing after it, on which Salt's deploy fails."""
    bare = [key for key in ("grains", "minion") if settings.get(key) is None]
    return {key: value for key, value in settings.items() if key not in bare}


def quotes_a_secret(script: str, settings: Document) -> bool:
    """Seek each secret in a script by its longest line, since a template may indent it."""
    secrets = (str(settings.get(name) or "").strip() for name in _CREDENTIALS)
    return any(max(secret.splitlines(), key=len) in script for secret in secrets if secret)


class Private(dict[str, Any]):
    """Settings that the deploy needs whole. Salt publishes a deep copy, which has no secrets."""

    #: Keys that the copy leaves out.
    unpublished: Collection[str] = ()

    def __deepcopy__(self, _memo: object) -> Options:
        return for_publishing({key: self[key] for key in self if key not in self.unpublished})


class PrivateText(str):
    def __deepcopy__(self, _memo: object) -> str:
        return HIDDEN
