"""Says how salt-ssh logs in to one host. Only its address comes from AWS."""

import dataclasses
import shlex

from saltext_ec2xacct import values
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.deploy import login
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure


class Unreachable(Failure):
    """The instance has nothing to connect to."""


def of(host: HostConfig, instance: Instance, opts: Document) -> dict[str, object]:
    """Give a host's entry: its profile's settings, over salt-ssh's ``roster_defaults``."""
    if instance.state != "running":
        raise Unreachable(f"it is {instance.state}.")
    settings = host.settings()
    # salt-ssh logs in however the host was deployed, and needs none of a deploy's checks.
    as_login = {**settings.raw, "deploy": False, "deploy_method": "ssh"}
    access = login.parse(dataclasses.replace(settings, raw=as_login))
    address = instance.address(access.ssh_interface)
    if not address:
        raise Unreachable(
            f"it has no {access.ssh_interface}. Set ssh_interface in its profile or provider."
        )
    entry = {**(opts.get("roster_defaults") or {}), "host": address}
    if settings.as_written("ssh_username"):
        entry["user"] = access.users[0]
    if access.private_key:
        entry["priv"] = _path(access.private_key)
    # Salt gives every host its own default of 22, which must not beat roster_defaults.
    if (port := access.options["ssh_port"]) != 22 or "ssh_port" in host.profile:
        entry["port"] = port
    ours = []
    if known_hosts := access.options["known_hosts_file"]:
        ours.append(f"UserKnownHostsFile={_path(known_hosts)}")
    if access.gateway:
        ours.append(shlex.quote(f"ProxyCommand={_proxy_command(access.gateway, settings, opts)}"))
    if ours:  # An entry's options replace the user's, so those are repeated.
        entry["ssh_options"] = (
            values.listed(entry.get("ssh_options") or opts.get("ssh_options")) + ours
        )
    return entry


def _path(path: str) -> str:
    """Quote a path for salt-ssh, which splits its command as a shell would, and then for ssh."""
    return path if shlex.quote(path) == path else shlex.quote(f'"{path}"')


def _proxy_command(gateway: Document, settings: Settings, opts: Document) -> str:
    if not gateway["ssh_gateway_key"]:
        raise ConfigError(
            f"{settings.at('ssh_gateway')} needs ssh_gateway_private_key for salt-ssh, which "
            "cannot give a gateway a password."
        )
    words = ["ssh", "-o", "BatchMode=yes", "-i", gateway["ssh_gateway_key"]]
    words += ["-l", gateway["ssh_gateway_user"], "-p", str(gateway["ssh_gateway_port"])]
    if opts.get("ignore_host_keys") or opts.get("no_host_keys"):
        words += ["-o", "StrictHostKeyChecking=no"]
    if opts.get("no_host_keys"):
        words += ["-o", "UserKnownHostsFile=/dev/null"]
    name = gateway["ssh_gateway"].partition(":")[0]
    if settings.as_written("ssh_gateway_command"):
        return shlex.join([*words, "--", name, gateway["ssh_gateway_command"]])
    return shlex.join([*words, "-W", "%h:%p", "--", name])
