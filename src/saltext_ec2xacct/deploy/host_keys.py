"""Learns a host's SSH keys from its console, which only AWS and the host can write."""

import logging
import pathlib

from saltext_ec2xacct.deploy.login import Login
from saltext_ec2xacct.ec2 import console
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.account import Account

log = logging.getLogger(__name__)

#: Seconds to wait for keys that nothing demands. The SSH port is open by then.
_PATIENCE = 60


def known_hosts(login: Login, account: Account, instance_id: str, address: str) -> str | None:
    """Give the text of the known_hosts to check against, or None if there is nothing to check."""
    options = login.options
    path, timeout = options["known_hosts_file"], options["ssh_connect_timeout"]
    if path == "/dev/null":  # Salt's own way to say that there is no such file.
        path = None
    try:
        if not options["console_host_keys"]:
            return pathlib.Path(path).read_text("utf-8", "replace") if path else None
        if path:
            keys = _required(account, instance_id, timeout)
            name = address if options["ssh_port"] == 22 else f"[{address}]:{options['ssh_port']}"
            with open(path, "a", encoding="utf-8") as stream:
                stream.write("".join(f"\n{name} {key}" for key in keys) + "\n")
        else:
            keys = _if_shown(account, instance_id, min(timeout, _PATIENCE))
    except OSError as error:
        raise ConfigError(f"known_hosts_file {path} cannot be used: {error.strerror}.") from error
    # Not the user's file, which may list the key of an earlier holder of this address.
    return "".join(f"* {key}\n" for key in keys) or None


def _await(account: Account, instance_id: str, timeout: float) -> list[str]:
    return waiting.until(
        lambda: waiting.ride_out(lambda: console.host_keys(account, instance_id)),
        waiting.Pace(timeout),
        f"{instance_id} to print its SSH host keys on the console",
    )


def _required(account: Account, instance_id: str, timeout: float) -> list[str]:
    if keys := _await(account, instance_id, timeout):
        return keys
    raise Failure(
        f"The console of {instance_id} shows no SSH host keys, which known_hosts_file needs. To "
        "check against that file as it is, set console_host_keys: False."
    )


def _if_shown(account: Account, instance_id: str, timeout: float) -> list[str]:
    try:
        if keys := _await(account, instance_id, timeout):
            return keys
        reason = "Its cloud-init has finished, and its console shows none."
    except waiting.Timeout:
        reason = f"Its console showed none in {timeout:g} s."
    except AwsError as error:
        if not error.denied:
            raise
        reason = str(error)
    log.warning(
        "%s: its SSH host key is not checked. %s To refuse such a host, set known_hosts_file.",
        *(instance_id, reason),
    )
    return []
