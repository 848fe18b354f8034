"""What an instance tells EC2: its console output and its Windows password."""

import base64
import re
from typing import Any

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity.account import Account

#: Only a Nitro instance that is running has a current console.
_NO_LATEST = ("UnsupportedOperation", "IncorrectInstanceState")
_HOST_KEYS = re.compile(
    r"-----BEGIN SSH HOST KEY KEYS-----(.*?)-----END SSH HOST KEY KEYS-----", re.DOTALL
)
#: cloud-init's last words, which come after the keys.
_BOOTED = re.compile(r"Cloud-init v\. \S+ finished at ")
_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]+)")


def output(account: Account, instance_id: str) -> dict[str, Any]:
    """Read the console as it is now, or else the copy that EC2 posts some minutes after a boot."""
    try:
        result = _read(account, instance_id, Latest=True)
    except AwsError as error:
        if error.code not in _NO_LATEST:
            raise
        result = {}
    if not result.get("output"):
        result = _read(account, instance_id)
    if "output" in result:
        result["output_decoded"] = base64.b64decode(result.pop("output") or "")
    return result


def _read(account: Account, instance_id: str, **params: bool) -> dict[str, Any]:
    result = query.flat(query.call(account, "GetConsoleOutput", InstanceId=instance_id, **params))
    if result.get("instanceId") != instance_id:
        raise query.not_about("ec2:GetConsoleOutput", account, instance_id)
    return result


def text(account: Account, instance_id: str) -> str:
    """Read the console as text."""
    printed: bytes = output(account, instance_id).get("output_decoded", b"")
    return printed.decode(errors="replace")


def host_keys(account: Account, instance_id: str) -> list[str] | None:
    """Give the SSH host keys: none if the boot has printed none, or None while it still may.

    Only each key's type and data are kept: the rest of the console is the instance's to forge.
    """
    printed = text(account, instance_id)
    blocks = _HOST_KEYS.findall(printed)
    keys = _KEY.findall(blocks[-1]) if blocks else []
    return keys if keys or _BOOTED.search(printed) else None


def password_data(account: Account, instance_id: str, pem: bytes | None) -> dict[str, Any]:
    result = query.flat(query.call(account, "GetPasswordData", InstanceId=instance_id))
    sealed = (result.get("passwordData") or "").strip()
    if pem and sealed:
        result["password"] = _decrypt(pem, base64.b64decode(sealed))
    return result


def _decrypt(pem: bytes, sealed: bytes) -> str:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import padding

    load: Any = (
        serialization.load_ssh_private_key
        if b"OPENSSH PRIVATE KEY" in pem
        else serialization.load_pem_private_key
    )
    try:
        password: str = load(pem, None).decrypt(sealed, padding.PKCS1v15()).decode()
    except (AttributeError, TypeError, ValueError):
        password = ""
    # OpenSSL answers a wrong key with random bytes and no error.
    if not password or not password.isprintable():
        raise ConfigError(
            "The password cannot be decrypted. Give the RSA private key, without a passphrase, "
            "of the key pair that the instance was launched with."
        )
    return password
