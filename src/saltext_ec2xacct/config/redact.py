"""Keeps secrets out of events and results."""

import collections
import re
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any

import salt.config

from saltext_ec2xacct import values
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.settings import table

HIDDEN = "<redacted>"

_AWS_SECRETS = table.names(lambda setting: setting.secret == "account")
#: Other tools' names for those secrets. The driver does not read them, but must hide them too.
_MISNAMED_SECRETS = [name for key in _AWS_SECRETS for name in table.SETTINGS[key].other_names]
_CREDENTIALS = table.names(lambda setting: setting.secret == "login")
#: Free text for a host to run, in which a secret cannot be told from the rest. ``UserData`` is
#: how ``launch_options`` spells one of them.
_COMMANDS = (*table.names(lambda setting: setting.secret == "command"), "UserData")
_DEPLOY_SECRETS = (*_COMMANDS, *_CREDENTIALS, *_MISNAMED_SECRETS)
_SECRET_NAME = re.compile(
    r"(^|[._-])(pass|passwd|password|passphrase|secret|token|credentials?|(api|secret)_?key)$",
    re.IGNORECASE,
)
_URL_WITH_LOGIN = re.compile(r"://[^/\s@]+@")
#: A daemon's configuration, where Salt's modules keep their credentials under names of their own.
_DAEMONS = ("minion", "minion_conf", "master", "master_conf")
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
    return value


def texts(value: object) -> Iterator[str]:
    """Yield each text and number in a value."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts(item)
    elif not isinstance(value, bool) and not values.is_unset(value):
        yield str(value)


def linked(host: HostConfig) -> dict[str, set[str]]:
    """Give what ``sdb://`` links have fetched for a host, by the setting that each stands in."""
    sources, opts = host.config.sources, host.config.opts
    profiles = (entry for _, entry in sources.profile_lineage(host.vm.get("profile")))
    found: dict[str, set[str]] = collections.defaultdict(set)
    for loaded, lineage in (
        (opts, [sources.main.content]),
        (host.ours.settings, sources.provider_lineage(host.ours.alias)),
        (host.profile, profiles),
    ):
        written: Options = {}
        for entry in lineage:
            written = _over(written, entry)
        for key in written.keys() - {"providers", "profiles"}:
            found[key].update(_behind_links(loaded.get(key), written[key]))
    return found


def _over(own: Document, base: Document) -> Options:
    """Lay an entry over the one that it extends."""
    both = (k for k in own if isinstance(own[k], Mapping) and isinstance(base.get(k), Mapping))
    return {**base, **own, **{key: _over(own[key], base[key]) for key in both}}


def _behind_links(loaded: object, written: object) -> Iterator[str]:
    if values.is_link(written):
        yield from texts(loaded)
    elif isinstance(loaded, Mapping) and isinstance(written, Mapping):
        for key, item in loaded.items():
            yield from _behind_links(item, written.get(key))
    elif isinstance(loaded, list) and isinstance(written, list):
        for pair in zip(loaded, written, strict=False):
            yield from _behind_links(*pair)


def _public(value: object, secrets: Collection[str]) -> Any:
    """Copy a value, less whatever is a secret by its name, its place, its form or its source."""
    if isinstance(value, Mapping):
        return {key: _public_item(str(key), item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_public(item, secrets) for item in value]
    return HIDDEN if str(value) in secrets or _URL_WITH_LOGIN.search(str(value)) else value


def _public_item(key: str, value: object, secrets: Collection[str]) -> object:
    if value and value is not True and (key in _DEPLOY_SECRETS or _SECRET_NAME.search(key)):
        return dict.fromkeys(value, HIDDEN) if isinstance(value, Mapping) else HIDDEN
    if key in _DAEMONS and isinstance(value, Mapping):
        value = {name: item if _is_plain(name, item) else HIDDEN for name, item in value.items()}
    return _public(value, secrets)


def _is_plain(name: object, value: object) -> bool:
    """Tell whether this option of a daemon is Salt's own, and holds no module's settings."""
    known = name in salt.config.VALID_OPTS or name in salt.config.DEFAULT_MINION_OPTS
    nested = any(isinstance(item, Mapping) for item in [value, *values.listed(value)])
    return name == "grains" or (known and not nested)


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


def for_publishing(host: HostConfig) -> Options:
    """Copy a host's settings for an event."""
    return _published(host, _without_modules(without_aws_secrets(host.vm)))


def of_deploy(host: HostConfig, arguments: Document) -> Options:
    """Copy the arguments of Salt's deploy, for its event and its result."""
    opts, main, needed = host.config.opts, host.config.sources.main.content, _needed(host)
    # With -p, core merges the main file into the host, or the master's if there is none.
    merged_in = {
        key
        for key, value in host.layered.items()
        if key in opts
        and key not in needed
        and (key not in main or isinstance(value, Mapping | list))
    }
    vm = {key: value for key, value in arguments.get("vm_", {}).items() if key not in merged_in}
    # A template can spell a secret in any way, so the script is never shown.
    shown = _published(host, {**arguments, "vm_": _without_modules(vm), "script": HIDDEN})
    # Core gives a new master's address to the other hosts of its map.
    return shown | {key: arguments[key] for key in ("host", "salt_host") if key in arguments}


def _published(host: HostConfig, settings: Document) -> Options:
    secrets = set[str]().union(*linked(host).values())
    public: Options = _public(settings, secrets)
    return public | {key: settings[key] for key in _NAMING if key in settings}


def _without_modules(settings: Document) -> Options:
    """Drop the keys with a dot, which are those of Salt's modules, such as s3.key."""
    return {key: value for key, value in settings.items() if "." not in str(key)}


def _needed(host: HostConfig) -> set[str]:
    return {*_DEPLOY_OPTIONS, *_NAMING, *keys.KNOWN, *host.ours.settings, *host.profile}


def for_templates(opts: Document) -> Options:
    """Copy the options for a template, which may print them, less the providers' secrets."""
    profiles = {name: without_aws_secrets(entry) for name, entry in opts["profiles"].items()}
    return without_aws_secrets(opts) | {"id": opts.get("id"), "providers": {}, "profiles": profiles}


def for_deploy(host: HostConfig) -> tuple[Options, Options]:
    """Give the ``vm`` and the ``opts`` for Salt's bootstrap, whose script may print them.

    Of the master's options, ``opts`` has those that a deploy reads. Both keep people's own keys.
    """
    opts, provider = host.config.opts, host.ours
    main, needed = host.config.sources.main.content, _needed(host)
    vm = _without_bare_mappings(without_aws_secrets(host.layered))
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
