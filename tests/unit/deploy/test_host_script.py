"""The script that we generate, run by a real shell in a scratch root."""

import email
import hashlib
import shutil
import stat
import subprocess
import time
import types

import pytest
import salt.config
import yaml

from saltext_ec2xacct.deploy import host_script
from saltext_ec2xacct.deploy import report
from tests.support import guest as confinement
from tests.support.deploying import AWKWARD
from tests.support.deploying import FINGER
from tests.support.deploying import public_key
from tests.support.deploying import settings_of

INSTANCE = "i-0123456789abcdef0"
PKI = "/etc/salt/pki/minion"


@pytest.fixture
def machine(tmp_path):
    with confinement.confined(tmp_path) as guest:
        yield guest.machine(INSTANCE)


def user_data(own=None, **settings):
    deploy = settings_of(**settings)
    return host_script.as_user_data(deploy, host_script.for_host(deploy, "one"), own)


def boot(machine, own=None, **settings):
    machine.boot(user_data(own, **settings)).result(60)
    return report.latest(machine.read("/dev/console"), "one")


def boothook():
    parts = email.message_from_bytes(user_data()).walk()
    (hook,) = (part for part in parts if part.get_content_type() == "text/cloud-boothook")
    return hook.get_payload(decode=True).decode().removeprefix("#cloud-boothook\n")


def command(marker="one", **settings):
    deploy = settings_of("ssm", **settings)
    return host_script.as_command(deploy, host_script.for_host(deploy, marker))


def send(machine, marker="one", **settings):
    return machine.run(command(marker, **settings))


def outcome(running, marker="one"):
    return report.latest(running.result(60).stdout, marker)


def arguments(machine):
    return machine.read("/run/installer-arguments").split("\0")[:-1]


def test_it_installs_configures_and_starts_a_minion_and_reports_only_its_public_key(machine):
    own = b"#!/bin/sh\necho own >>/run/history\n"
    pinned = hashlib.sha256(confinement.INSTALLER.encode()).hexdigest().upper()

    found = boot(machine, own, minion={"master": "salt.example"}, bootstrap_sha256=pinned)

    assert (found.state, found.public_key) == ("ready", machine.read(f"{PKI}/minion.pub"))
    assert machine.history() == ["own", "installed", "enable", "start"]
    assert arguments(machine) == settings_of().installer.args
    config = yaml.safe_load(machine.read("/etc/salt/minion"))
    assert [config[key] for key in ("id", "master", "master_finger")] == [
        "web1",
        "salt.example",
        FINGER,
    ]
    assert config["grains"]["salt-cloud"]["provider"] == "prod:ec2"
    assert list(machine.path("/etc/salt/minion.d").iterdir()) == []
    assert stat.S_IMODE(machine.path(f"{PKI}/minion.pem").stat().st_mode) == 0o400
    private = machine.read(f"{PKI}/minion.pem").splitlines()[-3]
    assert private not in machine.read("/dev/console")
    assert private not in machine.read("/var/log/ec2xacct-deploy.log")


@pytest.mark.parametrize("method", ["userdata", "ssm"])
def test_names_grains_and_settings_arrive_as_text(machine, method):
    name = AWKWARD.replace("/", "_")
    settings = {
        "name": name,
        "grains": {AWKWARD: [AWKWARD]},
        "minion": {"motd": AWKWARD, "pki_dir": f"/keys {name}"},
        "script_args": ["-p", AWKWARD, "onedir"],
        "script_env": {"NOTE": AWKWARD},
    }

    found = outcome(send(machine, **settings)) if method == "ssm" else boot(machine, **settings)

    config = yaml.safe_load(machine.read("/etc/salt/minion"))
    assert (found.state, config["id"], config["motd"]) == ("ready", name, AWKWARD)
    assert found.public_key == machine.read(f"/keys {name}/minion.pub")
    assert yaml.safe_load(machine.read("/etc/salt/grains")) == {AWKWARD: [AWKWARD]}
    assert arguments(machine) == ["-p", AWKWARD, "onedir"]
    assert f"NOTE={AWKWARD}" in machine.read("/run/installer-environment").split("\0")
    assert not machine.path("/run/hacked").exists()


def test_an_image_keeps_its_salt_and_loses_its_key(machine):
    baked = outcome(send(machine, "image", name="builder"), "image")
    machine.write(f"{PKI}/minion_master.pub", public_key("another master"))
    machine.write("/run/history", "")

    found = boot(machine)

    assert found.state == "ready"
    assert found.public_key != baked.public_key
    assert machine.history() == ["stop", "enable", "start"]
    assert not machine.path(f"{PKI}/minion_master.pub").exists()
    assert yaml.safe_load(machine.read("/etc/salt/minion.orig"))["id"] == "builder"


def test_a_command_that_is_sent_twice_keeps_its_key_and_does_not_restart_the_minion(machine):
    sent = command()
    both = [machine.run(sent), machine.run(sent)]

    first, second = map(outcome, both)

    assert first == second
    assert first.public_key == machine.read(f"{PKI}/minion.pub")
    assert machine.history() == ["installed", "enable", "start", "enable", "start"]

    corrected = outcome(send(machine, minion={"master": "other"}))
    assert corrected == first
    assert yaml.safe_load(machine.read("/etc/salt/minion"))["master"] == "other"


def test_a_script_of_the_users_own_replaces_the_installer(machine, tmp_path):
    script = tmp_path / "own.sh"
    script.write_bytes(
        b'\xef\xbb\xbf#!/bin/sh\r\nls "${0%/*}" >/run/beside\r\n'
        b'exec /srv/installer.sh {{ vm.name }} "$@"\r\n'
    )

    found = boot(machine, script=str(script), script_args="'a b'", bootstrap_url="file:///absent")

    assert found.state == "ready"
    assert arguments(machine) == ["web1", "a b"]
    assert {"minion", "minion.pem", "minion.pub"} < set(machine.read("/run/beside").split())
    assert list(machine.path("/var/lib/ec2xacct").glob("work*")) == []


@pytest.mark.parametrize(
    ("installer", "settings", "last_line"),
    [
        ("seq 5000; exit 3", {}, "The installer ended with status 3."),
        ("", {"bootstrap_url": "file:///absent"}, "Cannot download bootstrap_url."),
        ("touch /run/hacked", {"bootstrap_sha256": "a" * 64}, "which is not bootstrap_sha256."),
        ("true", {}, "The installer left no salt-minion"),
        (f"cp /srv/salt-minion /opt/bin; rm {PKI}/minion.pem", {}, "replaced the minion's key."),
    ],
)
def test_a_failure_is_reported_with_the_end_of_the_log(machine, installer, settings, last_line):
    machine.write("/srv/installer.sh", installer)

    found = boot(machine, **settings)

    assert found.state == "failed"
    assert last_line in found.last_lines[-1]
    assert len(found.last_lines) <= 20
    assert "start" not in machine.history()
    assert not machine.path("/run/hacked").exists()


def test_a_private_key_that_an_installer_prints_stays_on_the_host(machine):
    machine.write("/srv/installer.sh", f"echo before; sed 's/^/+ /' {PKI}/minion.pem; exit 1")

    found = boot(machine)

    private = machine.read(f"{PKI}/minion.pem").splitlines()[1:-1]
    assert [line for line in private if line in machine.read("/dev/console")] == []
    assert "before" in found.last_lines


def test_a_failure_before_there_is_a_key_has_its_last_lines(machine):
    machine.write("/opt/bin/openssl", "#!/bin/sh\necho no entropy >&2; exit 1")

    assert boot(machine) == report.Report("failed", None, ("no entropy",))


@pytest.mark.parametrize(
    ("method", "pause", "pauses"),
    [("ssm", ": >/run/cloud-init/result.json", 1), ("ssm", "", 300), ("userdata", "", 0)],
    ids=["ends", "hangs", "is what runs the script"],
)
def test_the_script_waits_a_while_for_a_cloud_init_that(machine, method, pause, pauses):
    machine.write("/run/cloud-init/status.json", "{}")
    machine.write(
        "/opt/bin/sleep",
        f'#!/bin/sh\n[ "$1" = 1 ] || exec /bin/sleep "$1"\necho slept >>/run/history\n{pause}',
    )

    found = outcome(send(machine)) if method == "ssm" else boot(machine)

    assert found.state == "ready"
    assert machine.history() == [*["slept"] * pauses, "installed", "enable", "start"]


def test_minion_d_overrides_the_profile_for_a_minion_that_the_installer_starts(machine):
    machine.write("/etc/salt/minion.d/99-master-address.conf", "master: own.example\n")
    machine.write("/srv/installer.sh", f"{confinement.INSTALLER}cp -r /etc/salt /run/salt\n")

    boot(machine, minion={"master": "salt.example"})

    seen = salt.config.include_config(
        "minion.d/*.conf", str(machine.path("/run/salt/minion")), False
    )
    assert (seen["id"], seen["master"]) == ("web1", "own.example")


def test_a_member_of_a_group_names_itself_after_its_instance(machine):
    profile = 'wéb "$(id)" \\ \''

    machine.boot(host_script.for_group(settings_of(), profile).encode()).result(60)

    assert yaml.safe_load(machine.read("/etc/salt/minion"))["id"] == f"{profile}-{INSTANCE}"
    found = report.latest(machine.read("/dev/console"), INSTANCE)
    assert (found.state, found.public_key) == ("ready", machine.read(f"{PKI}/minion.pub"))


def test_shellcheck_passes_the_script_and_the_command(tmp_path):
    confinement.require(shutil.which("shellcheck"), "shellcheck")
    awkward = settings_of(grains={"a": AWKWARD}, script_args=[AWKWARD], script_env={"A": AWKWARD})
    scripts = {
        "host": host_script.for_host(settings_of(), "one"),
        "group": host_script.for_group(awkward, "web"),
        "boothook": boothook(),
        "command": host_script.as_command(settings_of(), "true"),
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)

    checked = subprocess.run(
        ["shellcheck", "--shell=sh", *scripts], cwd=tmp_path, capture_output=True, text=True
    )

    assert (checked.returncode, checked.stdout) == (0, "")


def test_the_serial_port_gets_each_report_twice_when_it_is_not_the_console(machine):
    machine.write("/dev/ttyS0", "")

    boot(machine)

    assert machine.read("/dev/ttyS0").count("ec2xacct one ready ") == 2


@pytest.mark.parametrize("late", ["deploy_timeout has passed", "A later deploy has run"])
def test_a_command_that_comes_late_leaves_the_live_key(machine, monkeypatch, late):
    then = time.time() - (1000 if "timeout" in late else 5)
    with monkeypatch.context() as patch:
        patch.setattr(host_script, "time", types.SimpleNamespace(time=lambda: then))
        abandoned = command("abandoned")
    live = boot(machine) if "timeout" in late else outcome(send(machine))
    history = machine.history()

    found = outcome(machine.run(abandoned), "abandoned")

    assert (machine.read(f"{PKI}/minion.pub"), machine.history()) == (live.public_key, history)
    assert (found.state, late in found.last_lines[-1]) == ("failed", True)


@pytest.mark.parametrize(
    "occasion", ["a new instance", "a reboot", "a reboot with our files gone", "cloud-init clean"]
)
def test_the_boothook_takes_the_key_only_from_an_instance_that_inherited_it(machine, occasion):
    boot(machine)
    machine.write("/run/history", "")
    if occasion != "cloud-init clean":
        machine.write(f"/var/lib/cloud/instances/{INSTANCE}/sem/config_scripts_user", "")
    if occasion == "a reboot with our files gone":
        shutil.rmtree(machine.path("/var/lib/ec2xacct"))
    if new := occasion == "a new instance":
        machine.write("/var/lib/cloud/data/instance-id", "i-0fedcba9876543210\n")

    assert machine.run(boothook()).result(60).status == 0

    assert machine.history() == (["stop"] if new else [])
    assert machine.path(f"{PKI}/minion.pem").exists() != new
