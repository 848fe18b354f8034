"""Reaches a new host, and hands it to Salt's own bootstrap."""

import contextlib
import dataclasses
from collections.abc import Callable
from collections.abc import Mapping
from typing import Any

import salt.loader
import salt.utils.cloud

from saltext_ec2xacct import values
from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy.login import Login
from saltext_ec2xacct.ec2 import console
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.account import Account


def await_login(login: Login, account: Account, instance_id: str, address: str) -> dict[str, str]:
    """Wait until the host takes a login, and give the settings learned on the way."""
    if login.options["win_installer"]:
        return {"win_password": _await_windows(login, account, instance_id, address)}
    options = login.options
    _await_port(login, address, options["ssh_port"], login.gateway)
    if options["known_hosts_file"]:
        _learn_host_keys(login, account, instance_id, address)
    for user in login.users:
        if salt.utils.cloud.wait_for_passwd(
            host=address,
            port=options["ssh_port"],
            username=user,
            ssh_timeout=options["wait_for_passwd_timeout"],
            key_filename=login.private_key,
            display_ssh_output=options["display_ssh_output"],
            gateway=login.gateway,
            maxtries=options["wait_for_passwd_maxtries"],
            known_hosts_file=options["known_hosts_file"] or "/dev/null",
        ):
            return {"ssh_username": user}
    raise Failure(
        f"No SSH login to {address} worked, as {', '.join(login.users)}. "
        "Check ssh_username, and that private_key belongs to keyname."
    )


def _await_port(login: Login, address: str, port: int, gateway: object = None) -> None:
    timeout = login.options["ssh_connect_timeout"]
    if not salt.utils.cloud.wait_for_port(address, port=port, timeout=timeout, gateway=gateway):
        raise Failure(
            f"Port {port} of {address} did not open in {timeout:g} s. Check the security groups, "
            f"and that this master can reach the {login.ssh_interface} (ssh_interface)."
        )


def _learn_host_keys(login: Login, account: Account, instance_id: str, address: str) -> None:
    found = waiting.until(
        lambda: console.host_keys(account, instance_id),
        waiting.Pace(login.options["ssh_connect_timeout"]),
        f"{instance_id} to print its SSH host keys on the console, which known_hosts_file needs",
    )
    port = login.options["ssh_port"]
    name = address if port == 22 else f"[{address}]:{port}"
    with open(login.options["known_hosts_file"], "a", encoding="utf-8") as known_hosts:
        known_hosts.write("".join(f"\n{name} {key}" for key in found) + "\n")


def _await_windows(login: Login, account: Account, instance_id: str, address: str) -> str:
    options = login.options
    user, password = options["win_username"], options["win_password"] or ""
    if password == "auto":
        with open(str(login.private_key), "rb") as stream:
            pem = stream.read()
        password = waiting.until(
            lambda: console.password_data(account, instance_id, pem).get("password"),
            waiting.Pace(login.password_deadline),
            f"the Windows password of {instance_id}",
        )
    _await_port(login, address, 445)
    if options["use_winrm"]:
        _await_port(login, address, options["winrm_port"])
        accepted = salt.utils.cloud.wait_for_winrm(
            address,
            options["winrm_port"],
            user,
            password,
            timeout=options["ssh_connect_timeout"],
            verify=options["winrm_verify_ssl"],
        )
    else:
        accepted = salt.utils.cloud.validate_windows_cred(
            address,
            user,
            password,
            retries=options["win_deploy_auth_retries"],
            retry_delay=options["win_deploy_auth_retry_delay"],
        )
    if not accepted:
        raise Failure(f"Windows at {address} refused the login of {user}. Check win_password.")
    return str(password)


def with_keys(host: HostConfig, login: Login) -> HostConfig:
    """Give the host with the keys that its deploy will deliver, unless a map has made them."""
    keys: dict[str, object] = {"pub_key": None, "priv_key": None}
    if login.deploy:
        keys = {key: host.vm.get(key) for key in keys}
        size = login.options["keysize"]
        if not keys["pub_key"]:
            keys["priv_key"], keys["pub_key"] = salt.utils.cloud.gen_keys(size)
        if _setting(host, "make_master") is True and "master_pem" not in host.vm:
            keys["master_pem"], keys["master_pub"] = salt.utils.cloud.gen_keys(size)
    return dataclasses.replace(host, vm=host.vm | keys)


def _setting(host: HostConfig, key: str) -> object:
    return host.layered.get(key, host.config.opts.get(key))


def bootstrap(host: HostConfig, login: Login, learned: Mapping[str, object]) -> dict[str, object]:
    """Run Salt's own deploy, or only its ``inline_script``, and give the result."""
    if not login.deploy and _setting(host, "inline_script") is None:
        return {"Error": {"No Deploy": "'deploy' is not enabled. Not deploying."}}
    vm, opts = redact.for_deploy(host)
    vm.update(values.without_unset(login.options), name=host.name, gateway=login.gateway)
    vm.update(key_filename=login.private_key, private_key=login.private_key, usernames=login.users)
    vm.update(learned, os=vm.get("script") or "bootstrap-salt")
    vm.update(inline_script=_setting(host, "inline_script"))
    vm.setdefault("profile", None)
    vm.setdefault("driver", DRIVER)
    vm.setdefault("provider", f"{host.ours.alias}:{DRIVER}")
    if "master_pem" in vm:
        vm["master_pem"] = redact.PrivateText(vm["master_pem"])
    result = dict(_salts_bootstrap(host.config.opts)(vm, opts))
    if login.deploy and not result.get("deployed"):
        raise Failure(f"Salt's deploy did not succeed: {result.get('Error')}")
    shown = result.get("deploy_kwargs", {})
    if redact.quotes_a_secret(shown.get("script") or "", vm):
        shown["script"] = redact.HIDDEN
    return result


def _salts_bootstrap(opts: Mapping[str, object]) -> Callable[..., dict[str, Any]]:
    """Load the function, which needs a loader's ``__opts__``."""
    # Salt's loader can lose a module when another thread loads at the same moment.
    for _ in range(3):
        with contextlib.suppress(KeyError):
            loaded: Callable[..., dict[str, Any]] = salt.loader.utils(dict(opts))["cloud.bootstrap"]
            return loaded
    raise Failure("Salt's loader did not find its own cloud.bootstrap. -l debug shows why.")
