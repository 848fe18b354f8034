"""Reads how a new host is reached by SSH, SMB or WinRM."""

import os
import stat
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.deploy import deploy_settings
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError

_USUAL_USERS = ("ec2-user", "centos", "ubuntu", "admin", "bitnami", "root")
_INTERFACES = ("public_ips", "private_ips")
#: Windows can take a quarter of an hour to publish its password.
_PASSWORD_DEADLINE = 1200

#: Settings that Salt's deploy code uses as they are, with their kinds and defaults.
_TYPED: dict[str, tuple[Any, Any]] = {
    "deploy": (values.boolean, True),
    "display_ssh_output": (values.boolean, True),
    "keysize": (values.integer, 4096),
    "ssh_port": (values.integer, 22),
    "ssh_connect_timeout": (values.number, 900),
    "wait_for_passwd_timeout": (values.integer, 60),
    "wait_for_passwd_maxtries": (values.integer, 15),
    "known_hosts_file": (values.text, None),
    "console_host_keys": (values.boolean, True),
    "win_installer": (values.text, None),
    "win_username": (values.text, "Administrator"),
    "win_password": (values.text, None),
    "win_deploy_auth_retries": (values.integer, 10),
    "win_deploy_auth_retry_delay": (values.number, 1),
    "use_winrm": (values.boolean, False),
    "winrm_port": (values.integer, 5986),
    "winrm_verify_ssl": (values.boolean, True),
}


@dataclass
class Login:
    options: dict[str, Any]
    private_key: str | None
    users: list[str]
    gateway: dict[str, Any] | None
    ssh_interface: str
    salt_interface: str
    password_deadline: float

    @property
    def deploy(self) -> bool:
        """Whether the host is deployed through a login."""
        return bool(self.options["deploy"])


def parse(settings: Settings) -> Login:
    options = {key: settings.get(key, *_TYPED[key]) for key in _TYPED}
    by_login = deploy_settings.method_of(settings) == "ssh"
    options["deploy"] = options["deploy"] and by_login
    private_key = settings.get("private_key", values.text) or settings.get(
        "key_filename", values.text
    )
    if options["deploy"]:
        _check_private_key(private_key, settings)
        if options["win_installer"] and not os.path.isfile(options["win_installer"]):
            raise ConfigError(f"{settings.at('win_installer')}: there is no such file.")
    # Without a login, nothing is to wait for a public address that may never come.
    ssh_interface = (
        _interface(settings, "ssh_interface", "public_ips") if by_login else "private_ips"
    )
    return Login(
        options=options,
        private_key=private_key,
        users=list(dict.fromkeys([*settings.get("ssh_username", values.words, []), *_USUAL_USERS])),
        gateway=_gateway(settings) if by_login else None,
        ssh_interface=ssh_interface,
        salt_interface=_interface(settings, "salt_interface", ssh_interface),
        password_deadline=settings.get("ssh_connect_timeout", values.number, _PASSWORD_DEADLINE),
    )


def _check_private_key(path: str | None, settings: Settings) -> None:
    if path is None:
        raise ConfigError(f"{settings.where} needs private_key to deploy. Or set deploy: False.")
    if not os.path.isfile(path):
        raise ConfigError(f"{settings.at('private_key')}: there is no file {path}.")
    if stat.S_IMODE(os.stat(path).st_mode) not in (0o400, 0o600):
        raise ConfigError(f"{settings.at('private_key')}: {path} must have mode 0400 or 0600.")


def _interface(settings: Settings, key: str, default: str) -> str:
    interface = settings.get(key, values.word, default)
    if interface not in _INTERFACES:
        settings.warn(f"{settings.at(key)} should be public_ips or private_ips; using public_ips.")
        return "public_ips"
    return interface


def _gateway(settings: Settings) -> dict[str, Any] | None:
    if settings.raw.get("ssh_gateway") is False:
        return None
    address = settings.get("ssh_gateway", values.word)
    if address is None:
        return None
    name, _, port_in_name = address.partition(":")
    port = settings.get("ssh_gateway_port", values.integer) or values.integer(
        port_in_name or 22, settings.at("ssh_gateway's port")
    )
    key = settings.get("ssh_gateway_private_key", values.text)
    password = settings.get("ssh_gateway_password", values.text)
    if key and not os.path.isfile(key):
        raise ConfigError(f"{settings.at('ssh_gateway_private_key')}: there is no file {key}.")
    if not key and not password:
        raise ConfigError(
            f"{settings.at('ssh_gateway')} needs ssh_gateway_private_key or ssh_gateway_password."
        )
    # Salt's SSH code drops a port that is not in the name, and writes a None into its commands.
    return {
        "ssh_gateway": name if port == 22 else f"{name}:{port}",
        "ssh_gateway_port": port,
        "ssh_gateway_user": settings.get("ssh_gateway_username", values.word, "root"),
        "ssh_gateway_key": key,
        "ssh_gateway_password": password,
        "ssh_gateway_command": settings.get("ssh_gateway_command", values.text, "nc -q0 %h %p"),
    }
