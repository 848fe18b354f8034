"""No setting fails towards another account or region."""

import pytest
import salt.utils.aws
from salt.exceptions import CommandExecutionError

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity.settings import ACCOUNT_KEYS
from saltext_ec2xacct.lifecycle import validation
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.override import callers
from saltext_ec2xacct.settings import table
from tests.support.fleet import DEV
from tests.support.fleet import PROD

DEAD = "sdb://env/EC2XACCT_UNSET"


@pytest.fixture
def load(fleet):
    fleet.salt.configure("cloud", env={"driver": "env"})
    return lambda: CloudFiles(fleet.salt.config_dir).config


def check(config, profile="prod-web", **overrides):
    warnings = []
    validation.check(
        host_configs.of_profile(config, profile, "web1", {"deploy": False, **overrides}), warnings
    )
    return warnings


def reach(provider):
    return provider.regions(), provider.account().arn()


@pytest.mark.parametrize("link", [DEAD, "sdb://no-such-profile/x"])
def test_a_link_to_nothing_is_an_error_that_names_its_key(fleet, load, link):
    for key in ACCOUNT_KEYS:
        fleet.provider(key.upper(), **fleet.providers["prod"] | {key: link})
    providers = load().providers

    for key in ACCOUNT_KEYS:
        with pytest.raises(ConfigError, match=f"'{key.upper()}': {key} is the link {link}"):
            reach(providers[key.upper()])
    assert fleet.aws.calls() == []


def test_a_dead_link_launches_nothing(fleet, load):
    fleet.provider("prod", role_arn=DEAD)

    result = fleet.cloud("-p", "prod-web", "web1", exits=1)

    assert f"role_arn is the link {DEAD}" in result.output
    assert fleet.writes() == []


def test_a_dead_link_is_found_in_lists_hops_and_bases(fleet, load):
    arn = fleet.providers["prod"]["role_arn"]
    fleet.provider("guards", forbidden_account_ids=[DEV, DEAD])
    fleet.provider("hop", role_arn=[{"role_arn": arn, "external_id": DEAD}])
    fleet.provider("base", role_arn=DEAD)
    fleet.provider("heir", extends="base:ec2")
    fleet.provider("own", extends="base:ec2", role_arn=arn)
    providers = load().providers

    for alias in ("guards", "hop", "heir"):
        with pytest.raises(ConfigError, match="resolves to nothing"):
            reach(providers[alias])
    assert PROD in reach(providers["own"])[1]


def test_a_link_that_resolves_is_followed(fleet, load, monkeypatch):
    monkeypatch.setenv("EC2XACCT_ROLE", fleet.providers["prod"]["role_arn"])
    fleet.provider("dev", role_arn="sdb://env/EC2XACCT_ROLE")

    assert PROD in reach(load().providers["dev"])[1]


@pytest.mark.parametrize("key", ["location", "role_arn"])
def test_a_dead_link_in_a_profile_or_its_base_is_an_error(fleet, load, key):
    fleet.profile("prod-web", **{key: DEAD})
    fleet.profile("heir", provider="prod", extends="prod-web")

    with pytest.raises(ConfigError, match=f"'heir'.*: {key} is the link"):
        check(load(), "heir")


def test_a_dead_link_in_the_main_file_is_an_error(fleet, load):
    fleet.salt.configure("cloud", location=DEAD)
    with pytest.raises(ConfigError, match="location is the link"):
        load().providers["prod"].regions()

    for path in fleet.salt.config_dir.glob("cloud.providers.d/*"):
        path.unlink()
    in_main = {"prod": {"driver": "ec2", "role_arn": DEAD}}
    fleet.salt.configure("cloud", location=None, providers=in_main)
    with pytest.raises(ConfigError, match="role_arn is the link"):
        reach(load().providers["prod"])


def test_the_override_refuses_a_dead_link(fleet, load):
    fleet.provider("prod", role_arn=DEAD)

    with pytest.raises(CommandExecutionError, match="role_arn is the link"):
        salt.utils.aws.query({"Action": "DescribeInstances"}, opts=load().opts, provider="prod")

    assert fleet.aws.calls() == []


def test_settings_passed_to_the_override_are_traced_to_their_dead_link(fleet, load, monkeypatch):
    fleet.provider("prod", role_arn=DEAD)
    opts = load().opts
    monkeypatch.setattr(callers, "current", lambda: callers.Caller("clouds", opts))

    with pytest.raises(CommandExecutionError, match="'prod': role_arn is the link"):
        salt.utils.aws.creds(opts["providers"]["prod"]["ec2"])


def test_a_role_that_has_no_effect_is_refused(fleet, load):
    arn = fleet.providers["prod"]["role_arn"]
    fleet.provider("bare", role_arn=None)
    fleet.provider("indented", default_tags={"role_arn": arn})
    fleet.provider("heir", extends="dev:ec2", default_tags={"role_arn": arn})
    fleet.provider("deliberate", role_arn=False)
    fleet.provider("withheld", extends="dev:ec2", role_arn=None)
    config, master = load(), fleet.aws.master_account

    for alias in ("bare", "indented", "heir"):
        fault = "has no value" if alias == "bare" else "is indented under default_tags"
        with pytest.raises(ConfigError, match=f"Provider '{alias}': role_arn {fault}"):
            reach(config.providers[alias])

    assert fleet.aws.calls() == []
    assert master in reach(config.providers["withheld"])[1]
    assert master in reach(config.providers["deliberate"])[1]


def test_a_slip_that_providers_share_is_told_once(fleet, load, caplog):
    for alias in ("dev", "stage", "prod"):
        fleet.provider(alias, region="eu-west-1")
    config = load()

    config.check_providers()

    assert [text for text in caplog.messages if "region" in text] == [
        "Provider 'dev' and 2 more: 'region' is ignored. Did you mean location?"
    ]
    assert check(config) == []


def test_strict_keys_makes_each_warning_about_keys_an_error(fleet, load):
    fleet.salt.configure("cloud", strict_keys=True)
    config = load()
    config.check_providers()
    assert check(config, team="shop") == []
    for slip in ({"subnet": "subnet-1"}, {"locations": ["eu-west-1"]}):
        with pytest.raises(ConfigError, match=r"is ignored.*strict_keys"):
            check(config, **slip)

    fleet.provider("dev", profile="ops")
    fleet.salt.configure("cloud", region="eu-west-1")
    with pytest.raises(ConfigError, match=r"main cloud file: 'region'.*mean aws_profile"):
        load().check_providers()


def test_a_link_to_nothing_in_the_main_file_never_gives_the_default(fleet, load):
    fleet.salt.configure("cloud", **dict.fromkeys(table.in_scope("main"), DEAD))
    config = load()

    for key in table.in_scope("main"):
        with pytest.raises(ConfigError, match=f"Cloud option {key} is the link"):
            config.option(key)


def test_a_link_to_nothing_does_not_move_the_records_to_the_default_folder(fleet, load):
    fleet.salt.configure("cloud", ec2_records_dir=DEAD)

    with pytest.raises(ConfigError, match="ec2_records_dir is the link"):
        Master.of(load())
