"""Writes the script that makes a host a minion, and packs it for user data or Run Command."""

import base64
import gzip
import hashlib
import importlib.resources
import json
import math
import shlex
import time

import salt.utils.cloud

from saltext_ec2xacct.deploy import user_data
from saltext_ec2xacct.deploy.deploy_settings import Deploy
from saltext_ec2xacct.ec2.spec import MOST_USER_DATA
from saltext_ec2xacct.errors import ConfigError

#: The most bytes in an SSM document. A command's parameters have a higher, unpublished limit.
_MOST_COMMAND = 64 * 1024
#: cloud-init runs scripts in the order of their names, so the user's own come first.
_FILE_NAME = "zz-ec2xacct"
_HOOK_NAME = "ec2xacct-old-key"


def marker_of(client_token: str) -> str:
    """Return the word that marks one deploy's reports. A resumed deploy gets the same word."""
    return hashlib.sha256(client_token.encode()).hexdigest()[:20]


def for_host(deploy: Deploy, marker: str) -> str:
    """Write the script for a host whose minion id is known."""
    return _render(deploy, {**deploy.minion, "id": deploy.minion_id}, marker, "")


def for_group(deploy: Deploy, profile: str) -> str:
    """Write the script for hosts that call themselves ``PROFILE-INSTANCEID``."""
    # The script puts this between double quotes, where YAML reads JSON's escapes.
    return _render(deploy, deploy.minion, "-", json.dumps(f"{profile}-", ensure_ascii=False)[1:-1])


def _render(deploy: Deploy, minion: dict[str, object], marker: str, id_prefix: str) -> str:
    to_yaml = salt.utils.cloud.salt_config_to_yaml
    installer = deploy.installer
    variables = {
        "method": deploy.method,
        "marker": marker,
        "id_prefix": id_prefix,
        "pki_dir": deploy.pki_dir,
        "keysize": str(deploy.keysize),
        "url": installer.url,
        "sha256": installer.sha256,
        "minion": to_yaml(minion),
        "grains": to_yaml(deploy.grains) if deploy.grains else "",
        "master_sign": deploy.master_sign_key,
        "script": installer.script,
    }
    env = shlex.join(["env", *(f"{name}={value}" for name, value in installer.env.items())])
    settings = [
        *(f"{name}={_quoted(value)}" for name, value in variables.items()),
        " ".join(["set --", *map(_quoted, installer.args)]),
        f'run() {{ {env} "$@" 3>&- 9>&-; }}',
    ]
    return _filled("host_script.sh", settings)


def _filled(name: str, settings: list[str]) -> str:
    template = importlib.resources.files("saltext_ec2xacct.deploy") / name
    return template.read_text("utf-8").replace("# SETTINGS", "\n".join(settings))


def _quoted(text: str) -> str:
    """Quote even a plain word, which shellcheck would take for a command or a keyword."""
    quoted = shlex.quote(text)
    return f"'{text}'" if quoted == text else quoted


def as_user_data(deploy: Deploy, script: str, own: bytes | None) -> bytes:
    """Add the script to the user's own user data. The result is gzipped only if it must be."""
    where = deploy.where
    hook = _filled("boothook.sh", [f"pki_dir={_quoted(deploy.pki_dir)}"])
    ours = [
        user_data.part("text/cloud-boothook", f"#cloud-boothook\n{hook}".encode(), _HOOK_NAME),
        user_data.part("text/x-shellscript", script.encode(), _FILE_NAME),
    ]
    whole = user_data.combine(own or b"", ours, where)
    if len(whole) > MOST_USER_DATA:
        whole = _compress(whole)
    if len(whole) > MOST_USER_DATA:
        raise ConfigError(
            f"{where}: userdata and the deploy script have {len(whole)} bytes even when gzipped, "
            f"and EC2 allows {MOST_USER_DATA}. Shorten userdata or script, or set deploy_method: "
            "ssm."
        )
    return whole


def as_command(deploy: Deploy, script: str) -> str:
    """Wrap the script for Run Command, which would expand any ``{{ }}`` that it could see.

    The command changes nothing unless it starts within the deploy's timeout from now.
    """
    where, now = deploy.where, time.time()
    times = f"{int(now * 1000)} {math.ceil(now + deploy.timeout)}"
    packed = base64.b64encode(_compress(script.encode())).decode()
    if len(packed) > _MOST_COMMAND:
        raise ConfigError(
            f"{where}: the deploy script has {len(packed)} bytes even when packed, and Run Command "
            f"is sure to take only {_MOST_COMMAND}. Serve a large script from bootstrap_url."
        )
    return (
        "file=$(mktemp) || exit\n"
        "trap 'rm -f \"$file\"' EXIT\n"
        f'echo {packed} | base64 -d | gzip -d >"$file" && sh "$file" {times}'
    )


def _compress(data: bytes) -> bytes:
    # A time stamp would make a resent launch differ, which EC2 refuses for one client token.
    return gzip.compress(data, mtime=0)


def check_size(deploy: Deploy, own: bytes | None) -> None:
    """Refuse a script that will not fit its channel, or user data that it cannot join."""
    script = for_host(deploy, marker_of(""))
    if deploy.method == "ssm":
        as_command(deploy, script)
    else:
        as_user_data(deploy, script, own)
