"""The roster, through Salt's own loader."""

import shlex

import pytest
from salt.exceptions import SaltClientError

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.targeting import deployed
from tests.support.targeting import roster


def test_each_kind_of_target_selects_across_accounts(fleet, caplog):
    deployed(fleet, "dev", "web1")
    fleet.aws.add_instance(PROD, "web2")
    fleet.aws.add_instance(PROD, "web3", state="stopped")
    fleet.aws.add_instance(PROD, "web1", state="terminated")
    db1, unnamed = fleet.aws.add_instance(STAGE, "db1"), fleet.aws.add_instance(STAGE, None)

    assert roster(fleet, "web*") == {"web1": {"host": "127.0.0.1"}, "web2": {"host": "127.0.0.1"}}
    assert "web3 is left out: it is stopped." in caplog.text
    assert roster(fleet, "(web|db)1", "pcre").keys() == {"web1", "db1"}
    assert roster(fleet, [db1, unnamed, "web9"], "list").keys() == {"db1", unnamed}
    assert "No live instance is named web9." in caplog.text
    assert roster(fleet, "g", "nodegroup", ssh_list_nodegroups={"g": ["web2"]}).keys() == {"web2"}
    assert {call.action for call in fleet.aws.calls(service="ec2")} == {"DescribeInstances"}


def test_no_match_stops_salt_ssh_unless_another_roster_may_have_one(fleet):
    with pytest.raises(SaltClientError, match="matches 'web1'"):
        roster(fleet, "web1")
    assert roster(fleet, "web1", roster="flat,ec2xacct") == {}


def test_a_tag_is_never_an_option_a_path_or_another_hosts_id(fleet, caplog):
    deployed(fleet, "prod", "db1", minion_id="db1.example.com")
    names = ["-oProxyCommand=x", "../x", "$(x)", "a\nb", "db1", "db1.example.com", "twin", "twin"]
    tags = {"ssh_username": "x", "ssh_options": "x", "saltext-ec2xacct:profile": "prod-web"}
    others = [fleet.aws.add_instance(DEV, name, tags=tags) for name in names]
    others.append(fleet.aws.add_instance(DEV, others[0]))

    found = roster(fleet, "*")

    assert found == {name: {"host": "127.0.0.1"} for name in ["db1.example.com", *others]}
    assert f"twin goes by {others[6]}: another live instance has its name." in caplog.text


def test_a_failed_account_stops_any_target_that_could_match_in_it(fleet, caplog):
    deployed(fleet, "dev", "web1")
    other = fleet.aws.add_instance(DEV, "web2")
    fleet.aws.fail("DescribeInstances", account=PROD)

    for target in ("web*", "web2"):
        with pytest.raises(SaltClientError, match=r"'prod'.* could not be listed"):
            roster(fleet, target)
    assert roster(fleet, ["web1", other], "list").keys() == {"web1", "web2"}
    assert "This command does not use it" in caplog.text


def test_the_login_is_the_profiles_then_the_providers_then_the_defaults(fleet, tmp_path):
    key = tmp_path / "gateway key"
    key.touch()
    fleet.provider("prod", ssh_username="admin", private_key="/keys/prod.pem")
    fleet.profile(
        "prod-web",
        ssh_username=["ubuntu", "root"],
        ssh_port=2200,
        ssh_interface="private_ips",
        ssh_gateway="gateway.example.com:2222",
        ssh_gateway_username="jump",
        ssh_gateway_private_key=str(key),
        ssh_gateway_command="nc %h %p",
    )
    web1 = deployed(fleet, "prod", "web1")
    fleet.aws.add_instance(PROD, "web2")
    fleet.aws.add_instance(DEV, "web3")
    listed = fleet.aws.client("ec2", PROD).describe_instances(InstanceIds=[web1])
    address = listed["Reservations"][0]["Instances"][0]["PrivateIpAddress"]
    defaults = {"user": "ops", "port": 22022, "sudo": True}

    found = roster(fleet, "*", roster_defaults=defaults, ssh_options=["Compression=yes"])

    own, proxy = found["web1"].pop("ssh_options")
    assert own == "Compression=yes"
    assert shlex.split(proxy) == [
        f"ProxyCommand=ssh -o BatchMode=yes -i '{key}' -l jump -p 2222 -- gateway.example.com "
        "'nc %h %p'"
    ]
    in_prod = defaults | {"priv": "/keys/prod.pem"}
    assert found == {
        "web1": in_prod | {"host": address, "user": "ubuntu", "port": 2200},
        "web2": in_prod | {"host": "127.0.0.1", "user": "admin"},
        "web3": defaults | {"host": "127.0.0.1"},
    }


def test_a_host_with_no_public_address_is_not_sought_at_its_private_one(fleet, caplog):
    subnet = fleet.aws.client("ec2", DEV).describe_subnets()["Subnets"][0]["SubnetId"]
    interface = {"DeviceIndex": 0, "SubnetId": subnet, "AssociatePublicIpAddress": False}
    fleet.profile("dev-web", network_interfaces=[interface], ssh_interface="private_ips")
    fleet.client().profile("dev-web", ["hidden"])
    fleet.profile("dev-web", ssh_interface=None)
    fleet.provider("dev", known_hosts_file="/keys/known")
    fleet.aws.add_instance(DEV, "web1")

    assert roster(fleet, "*") == {
        "web1": {"host": "127.0.0.1", "ssh_options": ["UserKnownHostsFile=/keys/known"]}
    }
    assert "hidden is left out: it has no public_ips." in caplog.text


def test_a_gateway_with_only_a_password_is_refused(fleet):
    fleet.provider("dev", ssh_gateway="gateway.example.com", ssh_gateway_password="secret")
    fleet.aws.add_instance(DEV, "web1")

    with pytest.raises(SaltClientError, match="needs ssh_gateway_private_key for salt-ssh"):
        roster(fleet, "web1")
