"""What Salt drops in silence is found by reading the files."""

import pytest
import salt.syspaths
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.config import cloud_files
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.errors import ConfigError

ENTRY = "café:\n  driver: ec2\n  key: 5ecret\n"


@pytest.fixture
def config(fleet):
    return CloudConfig({"conf_file": str(fleet.salt.config_dir / "cloud")})


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("a:\n  key: 5ecret\n id: x\n", "is not valid YAML at line 3"),
        ("a:\n  key: !5ecret x\n", "is not valid YAML at line 2"),
        ("a:\n  key: *5ecret\n", "is not valid YAML at line 2"),
        ("a:\n  key: 5ecret\n  key: 5ecret\n", "conflicting ID 'key'"),
        ("a:\n  id: x\n\tkey: 5ecret\n", "at line 3 (a tab; indent with spaces)"),
        ("a:\n  key:\xa05ecret\n  id: x\n", "at line 2 (a no-break space"),
        ("a:\n  id: x\n  key:\xa05ecret\n", "at line 3 (a no-break space"),
        ("a:\n\xa0\xa0key: 5ecret\n", "at line 2 (a no-break space"),
        ("5ecret", "must map names to settings"),
        (ENTRY.encode("utf-16"), "is not UTF-8"),
        (ENTRY.replace("é", "e").encode("utf-16-le"), "is not UTF-8"),
        (ENTRY.encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_file_that_does_not_parse_is_named_and_not_quoted(fleet, config, content, reason):
    path = fleet.salt.write("cloud.providers.d/bad.conf", content)

    (message,) = config.sources.unreadable

    assert message.startswith(f"Provider file {path} ")
    assert reason in message
    assert "5ecret" not in message
    assert message.hides_providers


def test_includes_and_other_places_are_followed(fleet, config):
    fleet.salt.write(
        "cloud.providers.d/windows.conf", ENTRY.replace("\n", "\r\n").encode("utf-8-sig")
    )
    fleet.salt.configure("cloud", profiles_config="elsewhere/profiles")
    fleet.salt.write("elsewhere/profiles", {"include": ["more/*.yml"]})
    path = fleet.salt.write("elsewhere/more/a.yml", "[")

    (message,) = config.sources.unreadable

    assert message.startswith(f"Profile file {path} ")
    assert not message.hides_providers


def test_the_variable_that_moves_the_provider_file_is_heeded(fleet, config, monkeypatch):
    monkeypatch.setattr(salt.syspaths, "CONFIG_DIR", str(fleet.salt.config_dir))
    path = fleet.salt.write("moved", "[")
    monkeypatch.setenv("SALT_CLOUD_PROVIDERS_CONFIG", str(path))

    assert [message.split()[2] for message in config.sources.unreadable] == [str(path)]


def test_each_cause_of_a_missing_profile_is_named(fleet):
    fleet.profile("misspelt", provider="prdo")
    fleet.profile("qualified", provider="prod:ec2")
    fleet.profile("orphan", extends="prod-wbe")
    fleet.profile("heir", extends="misspelt")
    config = cloud_files.CloudFiles(fleet.salt.config_dir).config

    for name, cause in {
        "misspelt": "'prdo', which does not exist, so Salt ignores it. Did you mean 'prod'?",
        "qualified": "Write provider: prod.",
        "orphan": "'prod-wbe', which is not defined, so Salt ignores it. Did you mean 'prod-web'?",
        "heir": "'heir' extends 'misspelt', which names provider 'prdo'",
        "prod-wb": "Profile 'prod-wb' is not defined. Did you mean 'prod-web'?",
    }.items():
        assert cause in why_undefined(config, name)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("# 5ecret\nprod-web: [{{ nothing }}]\n", "at line 2: Jinja variable 'nothing'"),
        ("# 5ecret\nprod-web:\n  - a\n - b\n", "not valid YAML once rendered at line 4"),
        ("prod-web:\n\t- 5ecret\n", "at line 2 (a tab"),
        ("prod-web:\n  - a:\n      size:\xa05ecret\n      tag: {}\n", "at line 3 (a no-break"),
        ("prod-web:\n  -\xa05ecret\n", "at line 2 (a no-break"),
        ("```yaml\nprod-web: [5ecret]\n```\n", "at line 1 (a Markdown fence"),
        ("prod-web: [é]".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_map_that_does_not_render_gets_its_cause(fleet, content, reason):
    config = cloud_files.CloudFiles(fleet.salt.config_dir).config

    message = cloud_files.why_no_hosts(config, str(fleet.map(content)))

    assert reason in message
    assert "5ecret" not in message


def test_a_runner_names_the_file_that_stops_salt_from_loading(fleet):
    path = fleet.salt.write("cloud.providers.d/bad.conf", ENTRY.encode("utf-16"))

    with pytest.raises(ConfigError, match=f"{path} is not UTF-8"):
        cloud_files.CloudFiles(fleet.salt.config_dir)


def test_a_provider_file_that_does_not_parse_comes_before_its_effects(fleet):
    path = fleet.salt.providers("dev:\n  driver: ec2\n id: x\n")
    config = cloud_files.CloudFiles(fleet.salt.config_dir).config

    message = why_undefined(config, "dev-web")

    assert message.startswith(f"Provider file {path} is not valid YAML at line 3")
    assert "does not exist" not in message


def multiplying(form):
    levels = (f"l{n + 1}: &l{n + 1} {form % ', '.join([f'*l{n}'] * 9)}" for n in range(12))
    return "\n".join(["l0: &l0 {a: b}", *levels])


@pytest.mark.parametrize(
    "content",
    [multiplying("[%s]"), multiplying("{<<: [%s]}"), "a: &a {b: *a}"],
    ids=["lists", "merges", "a loop"],
)
def test_aliases_that_multiply_are_refused_before_salt_expands_them(fleet, content):
    config = cloud_files.CloudFiles(fleet.salt.config_dir).config
    with pytest.raises(ConfigError, match=r"at line \d+ \(aliases multiply"):
        cloud_files.read_map(config, str(fleet.map(content)))

    fleet.salt.profiles(content)
    with pytest.raises(ConfigError, match="aliases multiply"):
        cloud_files.CloudFiles(fleet.salt.config_dir)
    with pytest.raises(SaltCloudSystemExit, match="aliases multiply"):
        fleet.client()


def test_the_main_file_of_a_variable_does_not_move_the_other_files(fleet, monkeypatch):
    fleet.provider("prod", role_arn="sdb://env/UNSET")
    fleet.salt.configure("cloud", env={"driver": "env"})
    moved = fleet.salt.write("moved/cloud", (fleet.salt.config_dir / "cloud").read_text())
    monkeypatch.setenv("SALT_CLOUD_CONFIG", str(moved))

    with pytest.raises(SaltCloudSystemExit, match="resolves to nothing"):
        fleet.client().profile("prod-web", ["web1"])
    assert fleet.writes() == []


@pytest.mark.parametrize("entry", [{"size": "t3.micro"}, {"provider": None}, None])
def test_a_runner_names_the_profile_that_crashes_salt(fleet, entry):
    fleet.salt.profiles({"web": entry})

    with pytest.raises(ConfigError, match=r"Profile 'web' (names no provider|has no settings)"):
        cloud_files.CloudFiles(fleet.salt.config_dir)
