"""A slip in a map, a profile or a provider never chooses another host or account."""

import pytest
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.deploy import user_data
from saltext_ec2xacct.errors import ConfigError
from tests.support.applying import plan
from tests.support.applying import statuses
from tests.support.fleet import DEV


def host(fleet, **settings):
    return host_configs.of_profile(
        CloudFiles(fleet.salt.config_dir).config, "dev-web", "a", settings
    )


def test_a_faulty_map_is_refused_by_its_entry(fleet):
    fleet.profile("dev-db")
    for written, words in {
        "dev-web:\n- a:\n  grains: {role: db}": "'dev-web', grains stands where a host's name does",
        "dev-web:\n- a:\n  deploy: False": "deploy stands where",
        "dev-web:\n- a:\n  mine: {x: 1}": "mine stands where",
        "dev-web:\n- a:\n    size: t3.nano\n  minion: {master: m}": "minion stands where",
        "dev-web:\n- a\n- grains: {role: db}": "grains stands where",
        "dev-web:\n  a: {}\n  tag: {team: x}": "tag stands where",
        "dev-web:\n  a:\n  b:": "a has no settings",
        "dev-web:\n- a:\n  - size: x": "a must be a mapping of settings",
        "dev-web:\n- 007": "'dev-web', YAML read a name as 7",
        "dev-web:\n- 007: {}": "YAML read a name as 7",
        "dev-web: no": "YAML read a name as False",
        "dev-web:\n- a\n-": "an item is a list, or is empty",
        "dev-web:\ndev-db: [a]": "'dev-web', there are no hosts",
        "dev-web: [a, {a: {size: t3.nano}}]": "a is listed twice",
        "dev-web: [a]\ndev-db: [a]": "a under both dev-web and dev-db",
        "dev-web: [{a: {Provider: prod}}]": "Write provider",
        "dev-web: [{a: {profile: prod-web}}]": "profile: prod-web would not choose",
        "dev-web: [{a: {extends: prod-web}}]": "extends: prod-web would not choose",
        "dev-web: [{a: {name: b}}, b]": "gives both a and b the name b",
    }.items():
        assert words in plan(fleet, map=str(fleet.map(written))).get("error", ""), written
    assert fleet.aws.calls() == []


def test_hosts_may_be_named_like_settings(fleet):
    written = "dev-web: [deploy, {minion: {size: t3.nano}}, '007', {a: {}, b: {}}]\nprod-web: []"

    assert list(statuses(plan(fleet, map=str(fleet.map(written))))) == [
        *("deploy", "minion", "007", "a", "b")
    ]
    data = {"dev-web": ["deploy", "minion"]}
    for _ in range(2):  # Core rewrites the data in place.
        assert fleet.client().map_run(map_data=data, test=True).keys() == {"deploy", "minion"}


def test_an_override_cannot_choose_another_profile(fleet):
    with pytest.raises(SaltCloudSystemExit, match="profile: prod-web would not choose"):
        fleet.client().profile("dev-web", ["a"], vm_overrides={"profile": "prod-web"})
    assert fleet.writes() == []
    host(fleet, profile="dev-web").check_keys([])
    host(fleet, profile="a word of my own").check_keys([])


def test_a_map_that_is_passed_as_data_is_checked(fleet):
    with pytest.raises(SaltCloudSystemExit, match="grains stands where"):
        fleet.client().map_run(map_data={"dev-web": [{"a": None, "grains": {"role": "db"}}]})
    assert fleet.writes() == []


def test_salt_cloud_stops_at_a_slip(fleet):
    fleet.salt.profiles(fleet.profiles | {"prod-app": {"extends": "dev-web", "Provider": "prod"}})
    fleet.aws.add_instance(DEV, "a")
    stray = fleet.map("dev-web:\n- b:\n  grains: {role: db}")

    assert (
        "Error: In the map, under 'dev-web', grains"
        in fleet.cloud("-y", "-m", stray, exits=1).output
    )
    for words in (
        ["-p", "prod-app", "b"],
        ["-d", "-p", "prod-app", "a"],
        ["-d", "-m", fleet.map({"prod-app": ["a"]})],
    ):
        assert "Write provider." in fleet.cloud("-y", *words, exits=1).output
    assert fleet.writes() == []


def test_a_near_miss_of_what_chooses_the_account_is_refused_in_a_host(fleet):
    for key in ("Provider", "provder", "porvider", "providers", "extend", "AWS_Profile", "RoleArn"):
        with pytest.raises(ConfigError, match=f"'{key}' is not a setting"):
            host(fleet, **{key: "prod"}).check_keys([])
    host(fleet, provider_name="x", dns_provider="x", secret_key="x", extended=True).check_keys([])


def test_a_near_miss_of_what_chooses_the_account_is_refused_in_a_provider(fleet):
    slips = {"Extends": "extends", "extend": "extends", "Enabled": "enabled", "ID": "id"}
    slips |= {"aws_access_key_id": "id", "SecretKey": "key", "profile": "aws_profile"}
    fleet.salt.providers({f"p{key}": {"driver": "ec2", key: "x"} for key in slips})
    providers = CloudFiles(fleet.salt.config_dir).config.providers

    for key, meant in slips.items():
        with pytest.raises(ConfigError, match=f"'{key}' is not a setting.* Write {meant}."):
            providers[f"p{key}"].account()


def test_only_what_can_be_a_credential_is_refused_and_the_rest_reaches_a_template(fleet):
    for key, value in {"id": "AKIA" + "A" * 16, "key": "k" * 40, "token": "t" * 300}.items():
        with pytest.raises(ConfigError, match="only a provider can choose the account"):
            host(fleet, **{key: value}).check_keys([])
    template = {"userdata": "{{ opts.id }} {{ opts.token }} {{ opts.get('key') }}"}
    own = host(fleet, id=7, token="abc.def", userdata_template="jinja", **template)

    own.check_keys([])

    assert user_data.of(own, render=True).split() == [b"7", b"abc.def", b"None"]


@pytest.mark.parametrize("written", ["[a]", "[{a: {grains: {pw: hunter2}}}]", "[{a: hunter2"])
@pytest.mark.parametrize("jinja", ["", "{{ nothing }}"])
def test_no_log_line_quotes_a_map(fleet, caplog, written, jinja):
    caplog.set_level(1)

    plan(fleet, map=str(fleet.map(f"# hunter2\ndev-web: {written}{jinja}\n")))

    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("entry", [{"Provider": "dev"}, {"provider": None}], ids=str)
def test_a_runner_names_a_profile_that_has_no_provider(fleet, entry):
    fleet.salt.profiles(fleet.profiles | {"base": entry, "heir": {"extends": "dev-web"}})

    assert plan(fleet)["error"].endswith(". Profile 'base' names no provider. Give it one.")
    with pytest.raises(SaltCloudSystemExit, match="Profile 'base' names no provider"):
        fleet.client()
