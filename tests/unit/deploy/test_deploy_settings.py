"""The settings of a deploy without SSH."""

import pathlib
import random

import pytest
import salt.utils.crypt
import salt.version

from saltext_ec2xacct.deploy import host_script
from saltext_ec2xacct.errors import ConfigError
from tests.support.deploying import FINGER
from tests.support.deploying import public_key
from tests.support.deploying import settings_of

RELEASE = ["stable", "3007"]


@pytest.fixture
def on_a_master(tmp_path):
    (tmp_path / "master.pub").write_text(public_key("master"))
    return {"pki_dir": str(tmp_path)}


def test_ssh_is_the_default_and_deploy_false_turns_any_method_off():
    assert settings_of(None) is None
    assert settings_of(deploy=False, make_master=True) is None


@pytest.mark.parametrize("hash_type", ["sha256", "sha512"])
def test_the_fingerprint_is_this_masters_unless_one_is_configured(on_a_master, hash_type):
    own = salt.utils.crypt.pem_finger(f"{on_a_master['pki_dir']}/master.pub", sum_type=hash_type)
    minion, other = {"hash_type": hash_type}, own[::-1]

    found = [
        settings_of(main=on_a_master, minion=minion, master_finger=None),
        settings_of(main=on_a_master, minion=minion, master_finger=own.upper()),
        settings_of(main=on_a_master, minion=minion, master_finger=other),
        settings_of(main=on_a_master, minion=minion | {"master_finger": own}),
        settings_of(main=on_a_master, minion=minion | {"file_client": "local"}, master_finger=own),
    ]

    assert [one.minion["master_finger"] for one in found] == [own, own, other, own, own]
    assert [one.answers_here for one in found] == [True, True, False, True, False]


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        ("-P -x python3", ["-P", "-x", "python3", *RELEASE]),
        ("-Pp git", ["-Pp", "git", *RELEASE]),
        ("-pgit stable", ["-pgit", "stable"]),
        ("-D git v3006.9", ["-D", "git", "v3006.9"]),
        (["onedir", 3007], ["onedir", "3007"]),
    ],
)
def test_the_masters_release_is_installed_unless_script_args_name_one(monkeypatch, written, passed):
    run_salt(monkeypatch, "3007.9")

    assert settings_of(script_args=written).installer.args == passed


@pytest.mark.parametrize(
    ("master", "asked"),
    [("3006.9", "3006"), ("3008.4", "3008.4"), ("3008.4+7.g1a2b3c4", "3008.4"), ("3009.0rc1",) * 2],
)
def test_a_line_with_no_repository_of_its_own_is_pinned_to_a_release(monkeypatch, master, asked):
    run_salt(monkeypatch, master)

    assert settings_of().installer.args == ["stable", asked]


def run_salt(monkeypatch, version):
    parsed = salt.version.SaltStackVersion.parse(version)
    monkeypatch.setattr(salt.version, "__saltstack_version__", parsed)


def test_the_main_file_is_beneath_the_profile():
    main = {"script_args": "latest", "grains": {"a": 1, "b": 1}, "enable_cloud_grains": False}
    minion = {"grains": {"c": 3}, "append_domain": "example.com", "root_dir": "/srv"}

    found = settings_of(main=main, grains={"b": 2}, minion=minion)

    assert (found.installer.args, found.grains) == (["latest"], {"a": 1, "b": 2, "c": 3})
    assert (found.minion_id, found.pki_dir) == ("web1.example.com", "/srv/etc/salt/pki/minion")
    assert not {"grains", "append_domain"} & found.minion.keys()


def test_an_installer_that_anyone_on_the_way_could_change_is_warned_of():
    warnings = []

    settings_of(bootstrap_url="http://127.0.0.1/b.sh", bootstrap_sha256="a" * 64, warnings=warnings)
    assert warnings == []
    settings_of(bootstrap_url="http://127.0.0.1/b.sh", warnings=warnings)
    assert "Pin it with bootstrap_sha256" in warnings[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "user-data"}, "deploy_method must be one of: ssh, userdata, ssm"),
        ({"master_finger": None}, "needs master_finger"),
        ({"master_finger": FINGER[:-3]}, "master_finger must be 32 pairs"),
        ({"master_finger": FINGER.replace(":", "")}, "master_finger must be 32 pairs"),
        ({"minion": {"hash_type": "sha512"}}, "must be 64 pairs"),
        ({"win_installer": "salt.exe"}, "Deploy Windows with deploy_method: ssh"),
        ({"method": "ssm", "make_master": True}, "make_master does not work with deploy_method"),
        ({"priv_key": "secret"}, "The host makes its own key"),
        ({"main": {"file_map": {"a": "b"}}}, "set file_map: null"),
        ({"inline_script": ["ls"]}, "inline_script does not work"),
        ({"make_minion": False}, "nothing to do"),
        ({"deploy_timeout": "soon"}, "deploy_timeout must be a number"),
        ({"bootstrap_url": "example.com/b.sh"}, "must be an https://"),
        ({"bootstrap_url": "https://me:secret@example.com/b.sh"}, "cannot hold a password"),
        ({"bootstrap_sha256": "abc"}, "64 hexadecimal digits"),
        ({"script_args": "-p 'open"}, "cannot be split into arguments"),
        ({"script_env": {"A B": 1}}, "cannot be the name of a variable"),
        ({"script": "absent"}, "not in deploy_scripts_search_path"),
        ({"script": "/nonexistent/deploy.sh"}, "cannot read /nonexistent/deploy.sh"),
        ({"master_sign_pub_file": __file__}, "is not a public key"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(ConfigError, match=message) as caught:
        settings_of(**settings)

    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("echo '{{ vm['priv_key'] }}' >minion.pem", "the host makes its own"),
        ("echo {{ vm.sudo_password }}", "holds one of the profile's passwords"),
        ("\necho {% hunter2 %}", "cannot be rendered at line 2"),
        (random.Random(0).randbytes(60000).hex(), "Serve a large script from bootstrap_url"),
    ],
    ids=["key", "password", "syntax", "size"],
)
def test_a_script_that_cannot_be_sent_is_refused(tmp_path, text, message):
    script = pathlib.Path(tmp_path, "deploy.sh")
    script.write_text(text)

    with pytest.raises(ConfigError, match=message) as caught:
        host_script.check_size(
            settings_of("ssm", script=str(script), sudo_password="hunter2"), None
        )

    assert "hunter2" not in str(caught.value)
