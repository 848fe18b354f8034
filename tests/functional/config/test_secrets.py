"""Secrets stay out of what we emit, and tag values stay text."""

import base64
import urllib.parse

import pytest

from tests.support.fleet import PROD
from tests.support.safety import accept
from tests.support.safety import deploy_with
from tests.support.safety import ids

EXTERNAL_ID, USER_DATA, PASSWORD = "ext-1d-5ecret", "echo user-data-5ecret", "pass-w0rd-5ecret"


@pytest.fixture
def secretive(fleet):
    keys = fleet.aws.add_user(fleet.aws.master_account, temporary=True)
    source = {"id": keys.id, "key": keys.key, "token": keys.token}
    role = fleet.aws.add_role(PROD, external_id=EXTERNAL_ID)
    fleet.provider("prod", **source, role_arn=role, external_id=EXTERNAL_ID)
    passwords = dict.fromkeys(("sudo_password", "win_password", "ssh_gateway_password"), PASSWORD)
    fleet.profile("prod-web", userdata=USER_DATA, **passwords)
    wide = {"keys": ["key", "token", "external_id", "userdata", "sudo_password", "priv_key"]}
    fleet.salt.configure(
        "cloud",
        update_cachedir=True,
        diff_cache_events=True,
        log_level_logfile="trace",
        filter_events={"creating": wide},
    )


def leaks(fleet, results):
    """Each secret in any output, event or file other than the configuration, with its place."""
    places = {f"output {number}": result.output for number, result in enumerate(results)}
    places |= {f"event {n} {one.tag}": str(one.data) for n, one in enumerate(fleet.salt.events())}
    for path in fleet.salt.root.rglob("*"):
        if path.is_file() and fleet.salt.config_dir not in path.parents:
            places[str(path)] = path.read_bytes().decode(errors="replace")
    assert any("calls ec2:RunInstances" in text for text in places.values())
    secrets = [EXTERNAL_ID, USER_DATA, PASSWORD, "PRIVATE KEY", *fleet.aws.secrets()]
    secrets.append(base64.b64encode(USER_DATA.encode()).decode())
    return [
        (place, line[:200])
        for place, text in places.items()
        for spelling in {*secrets, *map(urllib.parse.quote_plus, secrets)}
        if spelling in text
        for line in text.splitlines()
        if spelling in line
    ]


@pytest.mark.slow
def test_a_life_cycle_with_a_deploy_leaks_nothing(fleet, secretive, sshd):
    deploy_with(fleet, sshd.profile("true\n"))

    results = [
        fleet.cloud("-l", "debug", *command)
        for command in (("-m", fleet.map({"prod-web": ["web1"]})), ("-F",), ("-d", "web1"))
    ]

    assert results[0].json["web1"]["deployed"] is True
    assert fleet.salt.events("salt/cloud/web1/deploying")
    assert leaks(fleet, results) == []


def test_failures_leak_nothing(fleet, secretive):
    fleet.aws.add_role(PROD, "other", external_id="another")
    other = fleet.providers["prod"]["role_arn"].replace("/salt", "/other")
    fleet.provider("refused", role_arn=other, external_id=EXTERNAL_ID)
    fleet.aws.fail("RunInstances", "drop", times=1)
    fleet.aws.fail("RunInstances")
    fleet.profile("prod-web", ssm_document="join")
    fleet.aws.fail("CreateAssociation")

    result = fleet.cloud("-l", "debug", "-p", "prod-web", "web1", exits=1)

    assert "cannot assume" in result.output
    assert leaks(fleet, [result]) == []


@pytest.mark.parametrize("name", ["web*", "web?", "../../../../pki/minions/web1", "../master.pem"])
def test_a_name_tag_is_neither_a_pattern_nor_a_path(fleet, name):
    fleet.salt.configure("cloud", update_cachedir=True)
    (fleet.salt.pki_dir / "master.pem").write_text("the master's key")
    accept(fleet, "web1", "web1.shop.test", "master.pem")
    innocent = fleet.aws.add_instance(PROD, "web1")
    odd = fleet.aws.add_instance(PROD, name)
    before = set(fleet.salt.pki_dir.rglob("*"))

    assert fleet.client().full_query()["prod"]["ec2"][name]["id"] == odd
    cached = {path.parent for path in fleet.salt.root.rglob("*.p")}
    fleet.client().destroy([name])

    assert cached == {fleet.salt.cache_dir / "active" / "ec2" / "prod"}
    assert ids(fleet) == {innocent}
    assert before <= set(fleet.salt.pki_dir.rglob("*"))


def test_tag_values_reach_ec2_and_come_back_as_they_were_written(fleet):
    tags = {"shell": "$(echo a); `echo b`", "jinja": "{0} %s <&>", "wild": "*?\\", "é": "日本 "}
    fleet.profile("prod-web", tag=tags)

    node = fleet.client().profile("prod-web", ["web1"])["web1"]

    assert fleet.aws.instances()[0].tags == {**tags, "Name": "web1"}
    assert tags.items() <= {tag["key"]: tag["value"] for tag in node["tagSet"]["item"]}.items()
