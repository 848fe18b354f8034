"""Every setting is read before anything is made, and none leaks on its way."""

import logging

import pytest
import salt.config

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.deploy import user_data
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.lifecycle import validation
from tests.support.fleet import PROD


def host_of(fleet, **overrides):
    """As -p makes it, with the file that Salt takes for the main one merged in."""
    opts = salt.config.cloud_config(str(fleet.salt.config_dir / "cloud"))
    main = salt.config.load_config(opts["conf_file"], "", opts["conf_file"])
    return host_configs.of_profile(CloudConfig(opts), "prod-web", "web1", overrides, main)


def test_a_whole_node_is_adopted_in_silence(fleet):
    fleet.profile("prod-web", keyname=None, ebs_optimized=True)
    node = fleet.client().profile("prod-web", ["web1"])["web1"]
    warnings = []

    checked = validation.check(host_of(fleet, **node, instance_id=node["id"]), warnings)

    assert (checked.spec.adopt, warnings) == (fleet.aws.instances(PROD)[0].id, [])


def test_the_masters_list_of_reactors_is_not_the_hosts_switch(fleet):
    (fleet.salt.config_dir / "cloud").unlink()
    fleet.salt.configure("master", reactor=[{"salt/cloud/*": ["/srv/a.sls"]}])

    assert validation.check(host_of(fleet, deploy=False), []).reactor is False
    assert validation.check(host_of(fleet, deploy=False, reactor=True), []).reactor is True


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("profile", "reactor", "sometimes"),
        ("profile", "release_eips_on_destroy", "sometimes"),
        ("main", "update_cachedir", "sometimes"),
        ("main", "filter_events", {"created": {"key": ["name"]}}),
    ],
)
def test_what_is_used_after_the_launch_is_read_before_it(fleet, file, key, value):
    if file == "main":
        fleet.salt.configure("cloud", **{key: value})
    else:
        fleet.profile("prod-web", **{key: value})

    with pytest.raises(ConfigError, match=key):
        validation.check(host_of(fleet), [])


def test_a_setting_that_aliases_have_blown_up_is_refused(fleet):
    bomb, loop = ["x"], []
    for _ in range(12):
        bomb = [bomb] * 9
    loop.append(loop)

    for value in (bomb, loop, ["x" * 1000] * 20_000):
        with pytest.raises(ConfigError, match="grains is too large"):
            validation.check(host_of(fleet, grains=value), [])


@pytest.mark.parametrize(
    "fault", ["{{ nothing }}", "{% if %}", "{{ 1 / 0 }}", "{{ '5ecret' | x }}"]
)
def test_a_fault_in_a_template_is_placed_and_not_quoted(fleet, caplog, fault):
    path = fleet.salt.write("boot.sh", f"#!/bin/sh\necho 5ecret\n{fault} 5ecret\n")
    host = host_of(fleet, userdata_file=str(path), userdata_template="jinja")
    caplog.set_level(logging.DEBUG)

    with pytest.raises(ConfigError, match=f"{path} cannot be rendered at line 3") as refusal:
        user_data.of(host, render=True)

    assert "5ecret" not in f"{refusal.value} {caplog.text}"


@pytest.mark.parametrize("first", ["#! /bin/bash", "#!bash", "\n#!\t/bin/sh", "#!/bin/sh", "#!"])
def test_the_first_line_of_a_script_does_not_choose_the_renderer(fleet, first):
    template = first + "\necho {{ opts['name'] }}\n"
    host = host_of(fleet, userdata=template, userdata_template="jinja")

    assert user_data.of(host, render=True).decode() == f"{first}\necho web1\n"


def test_a_template_can_print_lists_and_mappings(fleet):
    fleet.salt.configure("cloud", sites={"a": [1]})
    template = "{{ opts['packages'] }} {{ opts['sites'] | json }} {{ opts['name'] }}\n"
    host = host_of(fleet, packages=["git"], userdata=template, userdata_template="jinja")

    assert user_data.of(host, render=True) == b"['git'] {\"a\": [1]} web1\n"


@pytest.fixture
def all_in_the_main_file(fleet):
    for path in fleet.salt.config_dir.glob("cloud.providers.d/*"):
        path.unlink()
    providers = {
        alias: entry | {"id": "AKIA", "key": "5ecret"} for alias, entry in fleet.providers.items()
    }
    fleet.salt.configure("cloud", providers=providers, site="north")


@pytest.mark.usefixtures("all_in_the_main_file")
def test_providers_in_the_main_file_reach_no_event_or_template(fleet):
    host = host_of(fleet, userdata="{{ opts }}", userdata_template="jinja", team="shop")

    vm, opts = redact.for_deploy(host)

    handed = [vm, opts, redact.for_publishing(host), user_data.of(host, render=True)]
    assert ["5ecret" in str(value) for value in handed] == [False] * 4
    assert (vm["team"], vm["site"], opts["site"]) == ("shop", "north", "north")


def test_the_master_file_is_not_published_with_a_deploy(fleet):
    (fleet.salt.config_dir / "cloud").unlink()
    secrets = {"s3.key": "5ecret", "ext_pillar": [{"vault": "5ecret"}], "api_token": "5ecret"}
    fleet.salt.configure("master", **secrets)

    host = host_of(fleet, team="shop")

    vm, opts = redact.for_deploy(host)

    shown = redact.of_deploy(host, {"vm_": vm})
    assert "5ecret" not in str(shown)
    assert shown["vm_"]["team"] == "shop"
    assert "ext_pillar" not in opts
