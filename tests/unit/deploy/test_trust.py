"""What a minion is told to demand of its masters."""

import pytest
import salt.utils.crypt

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.master.options import SALT
from tests.support.deploying import FINGER
from tests.support.deploying import public_key
from tests.support.deploying import settings_of

VERIFY = "verify_master_pubkey_sign"
SIGNS = {"master_sign_pubkey": True}


@pytest.fixture
def read(tmp_path):
    """Reads a deploy on a master. Keys and fingerprints are given by their files' names."""
    (tmp_path / "shared").mkdir()
    names = ("master", "boss", "master_sign", "theirs", "shared/cluster")
    paths = {name: str(tmp_path / f"{name}.pub") for name in names}
    for name in names:
        (tmp_path / f"{name}.pub").write_text(public_key(name))
    fingers = {name: salt.utils.crypt.pem_finger(path) for name, path in paths.items()}
    named = {text: name for name in names for text in (fingers[name], public_key(name))}

    def deploy(main, minion=None, finger=None, signing=None):
        folders = {"pki_dir": str(tmp_path), "cluster_pki_dir": str(tmp_path / "shared")}
        found = settings_of(
            main=folders | main,
            minion=minion or {},
            master_finger=fingers.get(finger, finger),
            master_sign_pub_file=paths.get(signing),
        )
        assert "master_sign_key_name" not in found.minion
        demanded = found.minion.get("master_finger")
        return (
            named.get(demanded, demanded),
            named[found.master_sign_key] if found.minion.get(VERIFY) else None,
            found.answers_here,
        )

    return deploy


@pytest.mark.parametrize(
    ("main", "written", "trusted"),
    [
        ({}, {}, ("master", None, True)),
        ({"id": "boss_master"}, {}, ("boss" if SALT >= 3008 else "master", None, True)),
        ({"cluster_id": "a"}, {}, ("shared/cluster" if SALT >= 3007 else "master", None, True)),
        (SIGNS, {}, (None, "master_sign", True)),
        (SIGNS, {"minion": {VERIFY: True}, "signing": "master_sign"}, (None, "master_sign", True)),
        (SIGNS, {"finger": "master"}, ("master", "master_sign", True)),
        (SIGNS, {"finger": FINGER}, (FINGER, None, False)),
        (SIGNS, {"signing": "theirs"}, (None, "theirs", False)),
        (
            SIGNS | {"master_sign_key_name": "theirs"},
            {"minion": {"master_sign_key_name": "theirs"}},
            (None, "theirs", True),
        ),
        (SIGNS | {"master_sign_key_name": "none"}, {"signing": "theirs"}, (None, "theirs", True)),
        ({}, {"signing": "theirs"}, ("master", None, True)),
        ({}, {"minion": {VERIFY: True}, "signing": "theirs"}, (None, "theirs", False)),
        (
            {"pki_dir": "/nonexistent"},
            {"minion": {VERIFY: True}, "signing": "theirs"},
            (None, "theirs", False),
        ),
    ],
)
def test_a_minion_demands_what_its_masters_present(read, main, written, trusted):
    assert read(main, **written) == trusted


@pytest.mark.parametrize(
    ("main", "minion", "said"),
    [
        (SIGNS, {VERIFY: False}, "only if the two agree"),
        ({}, {VERIFY: True}, "only if the two agree"),
        (SIGNS | {"master_sign_key_name": "none"}, {}, "needs master_sign_pub_file"),
        ({"pki_dir": "/nonexistent"}, {VERIFY: True}, "needs master_finger"),
    ],
)
def test_a_minion_that_could_not_sign_in_safely_is_refused(read, main, minion, said):
    with pytest.raises(ConfigError, match=said):
        read(main, minion)
