"""Decides how a new minion tells its masters from an impostor: by fingerprint, or by signature."""

import hashlib
import pathlib
import re
from dataclasses import dataclass

import salt.utils.crypt

from saltext_ec2xacct import values
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.master import key_stores
from saltext_ec2xacct.master import minion_keys

_VERIFY = "verify_master_pubkey_sign"


@dataclass(frozen=True)
class Trust:
    #: The fingerprint that the minion demands. Empty if it takes any key that is signed.
    finger: str
    verifies: bool
    #: The text of the minion's ``master_sign.pub``. Empty if it is given none.
    signing_key: str
    includes_this_master: bool

    def applied_to(self, minion: dict[str, object]) -> dict[str, object]:
        """Give a minion's configuration with this trust in it."""
        applied = {key: value for key, value in minion.items() if key != "master_finger"}
        if self.finger:
            applied["master_finger"] = self.finger
        if self.verifies:
            applied[_VERIFY] = True
        if self.signing_key:  # The host's script stores the key under Salt's default name.
            applied.pop("master_sign_key_name", None)
        return applied


def of(opts: Document, settings: Settings, minion: Settings, required: bool = True) -> Trust:
    """Read a host's trust. What its settings leave out is what this master needs."""
    hash_type = values.choice(
        minion["hash_type"], minion.at("hash_type"), sorted(hashlib.algorithms_guaranteed)
    )
    own_finger = _fingerprint(key_stores.presented_key(opts), hash_type)
    finger = _configured_finger(settings, minion, hash_type)
    is_own = bool(own_finger) and finger in ("", own_finger)
    # A master that signs its key turns away every minion that does not verify the signature.
    signs = is_own and bool(opts.get("master_sign_pubkey"))
    own_signing_key = (key_stores.signing_key(opts) or "") if signs else ""
    signing_key = _configured_signing_key(settings) or own_signing_key
    verifies = signs if minion[_VERIFY] is None else minion[_VERIFY]

    if verifies and signing_key:
        # A fingerprint is of one key, and would shut out the other masters that this key signs for.
        is_same = not own_signing_key or minion_keys.same(signing_key, own_signing_key)
        return Trust(finger, verifies, signing_key, signs and is_same)
    if signs and minion[_VERIFY] is None:
        raise ConfigError(
            f"{settings.where} needs master_sign_pub_file: this master has master_sign_pubkey, "
            "and no copy of the public key that verifies its signature."
        )
    if required and not finger and not own_finger:
        raise ConfigError(
            f"{settings.where} needs master_finger, so that the host can tell its master from an "
            "impostor: this machine has no master key. On the master, salt-key -F master prints it."
        )
    if is_own and verifies != signs:
        raise ConfigError(
            f"{minion.at(_VERIFY)} is {verifies} and this master's master_sign_pubkey is {signs}. "
            f"A minion signs in only if the two agree, so remove {_VERIFY}."
        )
    return Trust(finger or own_finger, verifies, signing_key, is_own)


def _fingerprint(public_key: str | None, hash_type: str) -> str:
    """Give a key's fingerprint as a minion computes it: without the first and last line."""
    body = "".join(f"{line}\n" for line in (public_key or "").strip().splitlines()[1:-1])
    return str(salt.utils.crypt.pem_finger(key=body.encode(), sum_type=hash_type)) if body else ""


def _configured_finger(settings: Settings, minion: Settings, hash_type: str) -> str:
    finger = minion["master_finger"] or settings["master_finger"]
    pairs = hashlib.new(hash_type).digest_size
    if finger and not re.fullmatch(":".join(["[0-9a-f]{2}"] * pairs), finger.lower()):
        raise ConfigError(
            f"{settings.where}: master_finger must be {pairs} pairs of hexadecimal digits with "
            f"colons between, as the minion's hash_type is {hash_type}. On the master, salt-key -F "
            "master prints it by the master's hash_type."
        )
    return (finger or "").lower()


def _configured_signing_key(settings: Settings) -> str | None:
    path, where = settings["master_sign_pub_file"], settings.at("master_sign_pub_file")
    if path is None:
        return None
    try:
        text = pathlib.Path(path).read_text("ascii", "replace")
    except OSError as error:
        raise ConfigError(f"{where}: cannot read {path}: {error.strerror}.") from error
    if "PUBLIC KEY" not in text or "PRIVATE KEY" in text:
        raise ConfigError(f"{where}: {path} is not a public key. Name master_sign.pub.")
    return text
