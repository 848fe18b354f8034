"""What a saved plan rests on: each host's settings, record and step, and the names resolved.

The facts are taken in one way when a plan is saved and when it is applied, and then compared. They
are read from a host's row and acts, so a new act or flag needs nothing here.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import pathlib
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any

from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import installer
from saltext_ec2xacct.ec2 import spec
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings as identity_settings
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.reconcile import stacks
from saltext_ec2xacct.reconcile.steps import Step
from saltext_ec2xacct.settings import table

#: By a host's label: its ``settings``, ``record`` and ``step``, each a mapping of JSON values.
Facts = dict[str, dict[str, dict[str, Any]]]

_SEALED = "pbkdf2:"
#: PBKDF2's rounds: enough to slow guesses at a secret, and few enough for a thousand hosts.
_ROUNDS = 20_000
#: The settings that are not compared, since the machine that plans may lack them or have its own.
#: The account's id is compared in place of the credentials.
_LOCAL = {
    *("private_key", "key_filename", "ssh_keyfile", "ssh_gateway_private_key", "master_finger"),
    *table.names(lambda setting: setting.secret in ("account", "login")),
    *table.in_scope("provider", "main"),
    *identity_settings.IDENTITY_KEYS,
    "reactor",
}
_NAMING = ("name", "profile", "provider", "driver", "requires")
_RECORD = ("id", "name", "instance_id", "origin", "phase", "stack")
#: The state that an instance in each passing state reaches by itself.
_SETTLES_AS = {"pending": "running", "stopping": "stopped", "shutting-down": "terminated"}
#: How a refusal names each part, and a fact in it.
_SUBJECTS = {"settings": "the setting {}", "record": "in its record, {}", "step": "in AWS, {}"}


def take(rows: Collection[tuple[Step, Mapping[str, Any]]], salt: str) -> Facts:
    """Give the facts of these steps, each with its row. ``salt`` goes into each digest."""

    @functools.cache
    def seal(text: str) -> str:
        content = text.encode(errors="surrogatepass")
        return _SEALED + hashlib.pbkdf2_hmac("sha256", content, salt.encode(), _ROUNDS).hex()

    facts: Facts = {}
    for step, row in rows:
        host = step.host
        secrets = set[str]().union(*redact.linked(host.config).values())
        facts[host.label] = {
            "settings": _settings(host.config, seal),
            "record": _record(host.record) if host.record else {},
            "step": _plain(_step(step, row), secrets, seal),
        }
    return facts


def _plain(value: object, secrets: Collection[str] = (), seal: Callable[[str], str] = str) -> Any:
    """Give a value as JSON gives it back, with a digest for each of ``secrets``."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item, secrets, seal) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, secrets, seal) for item in value]
    if str(value) in secrets:
        return seal(str(value))
    return value if isinstance(value, str | int | float | None) else repr(value)


def _record(record: Record) -> dict[str, object]:
    # The stage decides whether a replacement that was cut short goes on or goes back.
    stage = record.replacement and record.replacement.stage
    return {key: getattr(record, key) for key in _RECORD} | {"replacement": stage}


def _step(step: Step, row: Mapping[str, Any]) -> dict[str, object]:
    facts = {key: row[key] for key in row if key not in ("name", "notes", "error", "differences")}
    facts |= {"acts": step.acts, "state": _SETTLES_AS.get(row["state"], row["state"])}
    if step.unwanted:
        facts["what its destroy deletes"] = stacks.deleted_volumes(step)
    differences = {
        found["setting"]: {key: found[key] for key in ("old", "new", "how", "refused")}
        for found in row["differences"]
    }
    return facts | {"differences": differences}


def _settings(host: HostConfig, seal: Callable[[str], str]) -> dict[str, object]:
    """Give a host's settings. Only the driver's own are shown, and only as an event would."""
    stated = _stated(host)
    public = redact.for_publishing(dataclasses.replace(host, vm=host.vm | stated))
    facts = {}
    for key, value in stated.items():
        shown = (key in keys.KNOWN or key in _NAMING) and public.get(key) == value
        plain = _plain(value)
        facts[str(key)] = plain if shown else seal(json.dumps(plain, sort_keys=True))
    # The path may differ from one checkout to the next, so the file's content is compared.
    if stated.get("userdata_file"):
        facts["userdata_file"] = seal(repr(_user_data(host)))
    if script := _own_script(host, stated.get("script")):
        facts["script"] = seal(repr(script))
    return facts


def _stated(host: HostConfig) -> dict[str, Any]:
    opts, main = host.config.opts, host.config.sources.main.content
    salts = {key: opts[key] for key in table.in_scope("salt") if key in main and key in opts}
    stated = {}
    for key, value in redact.without_aws_secrets(salts | host.layered).items():
        # With profile=, the main cloud file is merged in, and with it this machine's folders.
        of_machine = key in main and key not in table.SETTINGS and value == main[key]
        if isinstance(value, Mapping) and key == "minion":
            own = {**(salts.get(key) or {}), **value}
            value = {name: item for name, item in own.items() if name not in _LOCAL} or None
        if not (key in _LOCAL or of_machine or value is None):
            stated[key] = value
    return stated


def _user_data(host: HostConfig) -> object:
    try:
        return spec.user_data_source(host.settings())
    except ConfigError:  # The planner reports it for each host that needs the file.
        return None


def _own_script(host: HostConfig, name: object) -> bytes | None:
    """Read the deploy script that a host names, where Salt would seek it."""
    if name is None or name in installer.SALTS_OWN:
        return None
    for folder in host.config.opts["deploy_scripts_search_path"]:
        for path in (pathlib.Path(folder, str(name)), pathlib.Path(folder, f"{name}.sh")):
            with contextlib.suppress(OSError):
                return path.read_bytes()
    return None


def changes(then: Facts, now: Facts) -> Iterator[str]:
    """Say what is no longer as it was, with a sentence for each fact."""
    for label in then | now:
        if label not in now:
            yield f"{label} is in the plan, and is no longer in the map or the stack."
        elif label not in then:
            yield f"{label} is not in the plan, and is now in the map or the stack."
        else:
            yield from (f"{label}: {change}" for change in _of_host(then[label], now[label]))


def _of_host(then: Mapping[str, dict[str, Any]], now: Mapping[str, dict[str, Any]]) -> list[str]:
    """Tell the changes of the first part that has any, since the later parts follow from it."""
    for part, subject in _SUBJECTS.items():
        old, new = then[part], now[part]
        if part == "record" and bool(old) != bool(new):
            return ["it has come on record." if new else "its record is gone."]
        if part == "step":
            old, new = _flat(old), _flat(new)
        if changed := [key for key in old | new if old.get(key) != new.get(key)]:
            causes = [key for key in changed if key not in ("status", "acts")] or changed
            return [f"{subject.format(key)} {_told(old.get(key), new.get(key))}." for key in causes]
    return []


def _flat(step: Mapping[str, Any]) -> dict[str, object]:
    """Give each difference a key of its own. An empty fact is like one that a release lacks."""
    flat = {key: value for key, value in step.items() if value and key != "differences"}
    for setting, found in step["differences"].items():
        how = "refused" if found["refused"] else found["how"].replace("_", " ")
        flat[f"the difference in {setting}"] = (
            f"{_shown(found['old'])} -> {_shown(found['new'])} ({how})"
        )
    return flat


def _told(old: object, new: object) -> str:
    if _SEALED in f"{old}{new}":
        return "has changed"
    return f"was {_shown(old)}, and is now {_shown(new)}"


def _shown(value: object) -> str:
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)
