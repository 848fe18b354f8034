"""Reads how a new host is reached by SSH, SMB or WinRM."""

import os
import stat
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.config import access
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import table

_USUAL_USERS = ("ec2-user", "centos", "ubuntu", "admin", "bitnami", "root")
_INTERFACES = ("public_ips", "private_ips")
#: Windows can take a quarter of an hour to publish its password.
_PASSWORD_DEADLINE = 1200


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


def parse(settings: Settings, with_keys: bool = True) -> Login:
    """Read a login. Without ``with_keys``, the private keys need not be on this machine."""
    options = {key: settings[key] for key in table.names(lambda setting: setting.login_option)}
    by_login = settings["deploy_method"] == "ssh"
    options["deploy"] = options["deploy"] and by_login
    private_key = settings["private_key"] or settings["key_filename"]
    if options["deploy"] and with_keys:
        _check_private_key(private_key, settings)
        if options["win_installer"] and not os.path.isfile(options["win_installer"]):
            raise ConfigError(f"{settings.at('win_installer')}: there is no such file.")
    # Without a login, nothing is to wait for a public address that may never come.
    ssh_interface = _interface(settings, "ssh_interface") if by_login else "private_ips"
    return Login(
        options=options,
        private_key=private_key,
        users=list(dict.fromkeys([*settings["ssh_username"], *_USUAL_USERS])),
        gateway=_gateway(settings) if by_login and with_keys else None,
        ssh_interface=ssh_interface,
        salt_interface=_interface(settings, "salt_interface") or ssh_interface,
        password_deadline=_PASSWORD_DEADLINE
        if settings.as_written("ssh_connect_timeout") is None
        else options["ssh_connect_timeout"],
    )


def _check_private_key(path: str | None, settings: Settings) -> None:
    if path is None:
        raise ConfigError(f"{settings.where} needs private_key to deploy. Or set deploy: False.")
    access.require_private(path, settings.at("private_key"))
    if not os.path.isfile(path):
        raise ConfigError(f"{settings.at('private_key')}: there is no file {path}.")
    if stat.S_IMODE(os.stat(path).st_mode) not in (0o400, 0o600):
        raise ConfigError(f"{settings.at('private_key')}: {path} must have mode 0400 or 0600.")


def _interface(settings: Settings, key: str) -> str:
    interface: str = settings[key] or ""
    if settings.as_written(key) is not None and interface not in _INTERFACES:
        settings.warn(f"{settings.at(key)} should be public_ips or private_ips; using public_ips.")
        return "public_ips"
    return interface


def _gateway(settings: Settings) -> dict[str, Any] | None:
    address = settings["ssh_gateway"]
    if address is None:
        return None
    name, _, port_in_name = address.partition(":")
    port = settings["ssh_gateway_port"] or values.integer(
        port_in_name or 22, settings.at("ssh_gateway's port")
    )
    key = settings["ssh_gateway_private_key"]
    password = settings["ssh_gateway_password"]
    if key:
        access.require_private(key, settings.at("ssh_gateway_private_key"))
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
        "ssh_gateway_user": settings["ssh_gateway_username"],
        "ssh_gateway_key": key,
        "ssh_gateway_password": password,
        "ssh_gateway_command": settings["ssh_gateway_command"],
    }
