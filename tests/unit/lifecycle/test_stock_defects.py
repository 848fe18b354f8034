"""The stock driver's known defects, each as a test of the right behaviour."""

import copy
import logging

import pytest
import salt.loader
from salt.exceptions import SaltCloudSystemExit

from tests.support import driver
from tests.support import quick_deploy
from tests.support.driver import ZONE
from tests.support.driver import action
from tests.support.driver import function
from tests.support.fleet import DEV
from tests.support.fleet import INSTANCE_ROLE
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.launching import launch
from tests.support.launching import only_prod
from tests.support.launching import refusal
from tests.support.launching import sent

pytestmark = pytest.mark.slow


@pytest.fixture
def ec2(fleet):
    return only_prod(fleet)


def fails(said):
    return pytest.raises(SaltCloudSystemExit, match=said)


def loaded_driver(fleet):
    opts = fleet.client().opts
    return opts, salt.loader.clouds(opts)


def test_roles_on_one_identity_are_all_listed_and_their_settings_left_alone(fleet):
    fleet.provider("twin", role_arn=fleet.providers["prod"]["role_arn"])
    opts, clouds = loaded_driver(fleet)
    providers = {alias: drivers["ec2"] for alias, drivers in opts["providers"].items()}
    before = copy.deepcopy(providers)

    kept = clouds["ec2.optimize_providers"](providers)

    assert len(kept) == 3 and {"dev", "stage"} < set(kept)
    assert providers == before


def test_ssm_is_called_as_the_role(fleet, ec2):
    made = launch(fleet, ssm_document="baseline")
    (found,) = function(fleet, "ssm_describe_association", name="web1", ssm_document="baseline")

    assert found["AssociationDescription"]["Targets"][0]["Values"] == [made["InstanceId"]]
    asked = [call.action for call in fleet.aws.calls(service="ssm")]
    assert asked == ["CreateAssociation", "ListAssociations", "DescribeAssociation"]
    assert driver.callers(fleet) == {(PROD, "salt")}


def test_a_session_is_not_lent_to_another_source_and_a_missing_source_signs_nothing(fleet):
    aws, role = fleet.aws, fleet.providers["prod"]["role_arn"]
    trusted, stranger = aws.add_user(aws.master_account), aws.add_user(DEV)
    fleet.provider("prod", id=trusted.id, key=trusted.key)
    fleet.provider("stranger", id=stranger.id, key=stranger.key, role_arn=role)
    aws.instance_role = None

    function(fleet, "list_nodes")
    with fails("AccessDenied"):
        function(fleet, "list_nodes", "stranger")
    aws.clear_trail()
    with fails("has no credentials"):
        function(fleet, "list_nodes", "dev")

    assert aws.calls() == []


def test_sts_is_asked_in_the_partition_of_the_role(fleet):
    keys = fleet.aws.add_user(DEV, partition="aws-cn")
    role = fleet.aws.add_role(PROD, trusts=[DEV], partition="aws-cn")
    fleet.provider("prod", id=keys.id, key=keys.key, role_arn=role, location="cn-north-1")

    function(fleet, "list_nodes")

    assert {call.region for call in fleet.aws.calls()} == {"cn-north-1"}


def test_with_no_active_provider_nothing_is_called(fleet):
    fleet.provider("ec2", **INSTANCE_ROLE)
    _, clouds = loaded_driver(fleet)

    assert clouds["ec2.get_configured_provider"]() == {}
    with fails("No provider is active"):
        clouds["ec2.create_keypair"](kwargs={"keyname": "k"}, call="function")
    assert fleet.aws.calls() == []


def test_a_profiles_region_gets_every_call_of_its_create_and_is_listed(fleet, ec2):
    network = Network(fleet.aws.client("ec2", PROD, "eu-west-1"))
    fleet.aws.add_image("base", PROD)

    made = launch(
        fleet,
        location="eu-west-1",
        image="base",
        subnetname="app",
        securitygroupname="web",
        ssh_interface="private_ips",
        volumes=[{"device": "/dev/sdf", "size": 1}],
        ssm_document="baseline",
    )

    assert made["SubnetId"] == network.subnet
    at_home = [c for c in fleet.aws.calls() if c.service != "sts" and c.region != "eu-west-1"]
    assert all(call.params["Filter.1.Value.1"] == "web1" for call in at_home)
    assert function(fleet, "list_nodes")["web1"]["id"] == made["InstanceId"]


def test_an_image_name_is_resolved_in_each_account_and_never_to_a_strangers(fleet):
    own = {account: fleet.aws.add_image("base", account) for account in (DEV, PROD)}
    fleet.aws.add_image("base", "666666666666", public=True, created="2030-01-01T00:00:00.000Z")
    for alias in ("dev", "prod"):
        fleet.profile(f"{alias}-web", image="base")

    fleet.client().map_run(map_data={"dev-web": ["web1"], "prod-web": ["web2"]}, deploy=False)

    assert {c.account: c.params["ImageId"] for c in fleet.aws.calls("RunInstances")} == own


def test_an_instance_that_gets_no_address_is_removed_by_id_and_not_by_name(fleet, ec2):
    fleet.aws.habits.pending_for = 3600
    namesakes = []
    fleet.aws.after("RunInstances", lambda: namesakes.append(fleet.aws.add_instance(PROD, "web1")))

    with fails("Undone: i-"):
        launch(fleet, wait_for_ip_timeout=0.05)

    assert [one.id for one in fleet.aws.instances()] == namesakes


def test_only_the_name_tag_names_an_instance(fleet):
    instance_id = fleet.aws.add_instance(PROD, None, tags={"role": "web1"})

    assert list(function(fleet, "list_nodes")) == [instance_id]


def test_a_name_means_the_one_live_instance_that_has_exactly_it(fleet):
    live = fleet.aws.add_instance(PROD, "web1")
    fleet.aws.add_instance(PROD, "web1", state="terminated")

    assert function(fleet, "list_nodes")["web1"]["id"] == live
    assert function(fleet, "show_instance", name="web1")["id"] == live
    with fails("no live instance web"):
        function(fleet, "destroy", name="web?")
    second = fleet.aws.add_instance(PROD, "web1")
    with fails(f"(?s)2 live instances.*{second}"):
        function(fleet, "destroy", name="web1")
    assert fleet.writes() == []


def test_every_page_of_a_listing_is_read(fleet):
    aws = fleet.aws
    ids = [aws.add_instance(PROD, name, tags={"a": "1", "b": "2"}) for name in "xyz"]
    for name in "xyz":
        aws.add_image(name, PROD)
    for volume_id in driver.volumes(fleet):
        aws.client("ec2", PROD).create_snapshot(VolumeId=volume_id)
    aws.habits.page_size, aws.habits.empty_pages = 2, True

    counts = [
        len(function(fleet, "list_nodes")),
        len(function(fleet, "avail_images", owner="self")),
        len(function(fleet, "get_tags", resource_id=ids[0])),
        len(function(fleet, "describe_volumes")[0]),
        len(function(fleet, "describe_snapshots")[0]),
    ]

    assert counts == [3] * 5
    assert len({call.action for call in aws.calls() if "NextToken" in call.params}) == 5


def test_a_call_whose_reply_is_lost_makes_one_thing(fleet, ec2):
    for operation in ("RunInstances", "CreateVolume", "CreateSnapshot"):
        fleet.aws.fail(operation, "drop", times=1)

    launch(fleet)
    volume_id = function(fleet, "create_volume", zone=ZONE)["volumeId"]
    with fails("ec2:CreateSnapshot"):  # It takes no token, so it is not sent again.
        function(fleet, "create_snapshot", volume_id=volume_id)

    assert fleet.live() == [(PROD, "web1")]
    assert [one["Size"] for one in driver.volumes(fleet).values()] == [8, 10]
    assert len(ec2.describe_snapshots()["Snapshots"]) == 1


def test_user_data_and_replies_stay_out_of_events_and_logs(fleet, ec2, caplog):
    with caplog.at_level(1):
        fleet.profile("prod-web", userdata="hunter2hunter2")
        fleet.client().profile("prod-web", ["web1"], deploy=False)
        (pair,), _ = function(fleet, "create_keypair", keyname="k")

    ours = [one for one in caplog.records if not one.threadName.endswith("process_request_thread)")]
    told = "".join(map(logging.LogRecord.getMessage, ours)) + str(fleet.salt.events())
    assert "ec2:RunInstances" in told and "requesting" in told
    for secret in ("hunter2", sent(fleet)["UserData"], pair["keyMaterial"].splitlines()[2]):
        assert secret not in told


def test_tags_are_checked_first_and_a_failed_launch_leaves_nothing(fleet, ec2):
    assert "aws:" in refusal(fleet, tag={"aws:team": "shop"})
    interface = {"DeviceIndex": 0, "SubnetId": Network(ec2).subnet, "allocate_new_eip": True}
    fleet.aws.fail("RunInstances")

    with fails("ec2:RunInstances"):
        launch(fleet, tag={"team": "shop"}, network_interfaces=[interface])

    assert "shop" in sent(fleet).values()
    assert fleet.aws.calls("AllocateAddress")
    assert ec2.describe_addresses()["Addresses"] == []
    assert ec2.describe_network_interfaces()["NetworkInterfaces"] == []
    assert b"web1" not in (fleet.salt.cache_dir / "index.p").read_bytes()


def test_a_refusal_is_never_success(fleet):
    fleet.aws.add_instance(PROD, "web1")
    refused = [
        ("reboot", "RebootInstances", {}),
        ("set_tags", "CreateTags", {"a": "b"}),
        ("del_tags", "DeleteTags", {"tags": "a"}),
        ("disable_term_protect", "ModifyInstanceAttribute", {}),
        ("keepvol_on_destroy", "ModifyInstanceAttribute", {}),
        ("enable_detailed_monitoring", "MonitorInstances", {}),
        ("show_term_protect", "DescribeInstanceAttribute", {}),
    ]

    for fun, operation, kwargs in refused:
        fleet.aws.fail(operation)
        with fails(f"ec2:{operation}"):
            function(fleet, fun, name="web1", **kwargs)


def test_a_failed_destroy_keeps_the_name_and_a_spot_request_is_cancelled_first(fleet, ec2):
    launch(fleet, spot_config={"type": "persistent"})
    fleet.aws.fail("TerminateInstances", times=1)

    with fails("ec2:TerminateInstances"):
        function(fleet, "destroy", name="web1")
    assert fleet.live() == [(PROD, "web1")]
    fleet.aws.clear_trail()
    function(fleet, "destroy", name="web1")

    order = ["CancelSpotInstanceRequests", "TerminateInstances", "CreateTags"]
    assert [call.action for call in fleet.writes()] == order
    assert fleet.live() == []


def test_an_unknown_name_fails_and_a_group_is_sought_in_the_subnets_vpc(fleet, ec2):
    Network(ec2, "other")
    network = Network(ec2)
    good = {"subnetname": "app", "securitygroupname": "web", "userdata_file": None}

    for key in good:
        assert "nowhere" in refusal(fleet, **{**good, key: "nowhere"})
    made = launch(fleet, **good, ssh_interface="private_ips")

    assert [group["GroupId"] for group in made["SecurityGroups"]] == [network.group]


def test_one_group_id_can_be_a_string(fleet, ec2):
    group = ec2.create_security_group(GroupName="web", Description="-")["GroupId"]

    assert [one["GroupId"] for one in launch(fleet, securitygroupid=group)["SecurityGroups"]] == [
        group
    ]


def test_every_setting_of_a_volume_is_sent(fleet):
    snapshot = function(fleet, "create_snapshot", volume_id=driver.add_volume(fleet))["snapshotId"]
    fleet.aws.add_instance(PROD, "web1")
    wanted = {"device": "/dev/sdf", "snapshot": snapshot, "size": 30, "encrypted": True}

    function(fleet, "create_attach_volumes", name="web1", volumes=[wanted])
    untyped = {"SnapshotId": snapshot, "Size": "30", "Encrypted": "true"}
    assert untyped.items() <= sent(fleet, "CreateVolume").items()
    function(fleet, "create_volume", zone=ZONE, type="gp3", iops="4000", throughput="200")
    assert {"Iops": "4000", "Throughput": "200"}.items() <= sent(fleet, "CreateVolume").items()


def test_a_launch_keeps_the_users_own_values(fleet, ec2):
    own = ec2.create_network_interface(SubnetId=Network(ec2).subnet)["NetworkInterface"]
    mappings = [
        {"DeviceName": "/dev/sdf", "Ebs": {"VolumeSize": 1}},
        {"DeviceName": "/dev/xvda", "Ebs": {"VolumeType": "gp2"}},
    ]

    made = launch(
        fleet,
        del_root_vol_on_destroy=True,
        block_device_mappings=mappings,
        network_interfaces=[{"DeviceIndex": 0, "NetworkInterfaceId": own["NetworkInterfaceId"]}],
        ssh_interface="private_ips",
    )

    root = {"DeviceName": "/dev/xvda", "Ebs.VolumeType": "gp2", "Ebs.DeleteOnTermination": "true"}
    assert {key: sent(fleet)[f"BlockDeviceMapping.2.{key}"] for key in root} == root
    assert "BlockDeviceMapping.1.Ebs.DeleteOnTermination" not in sent(fleet)
    assert made["NetworkInterfaces"][0]["Attachment"]["DeleteOnTermination"] is False

    arn = f"arn:aws-cn:iam::{PROD}:instance-profile/web"
    fleet.aws.fail("RunInstances")
    with fails("ec2:RunInstances"):
        launch(fleet, "web2", iam_profile=arn, network_interfaces=None)
    assert sent(fleet)["IamInstanceProfile.Arn"] == arn


@pytest.mark.parametrize("awaited", ["SSH host keys", "Windows password", "volume"])
def test_every_wait_has_a_deadline(fleet, ec2, tmp_path, awaited):
    ec2.create_key_pair(KeyName="ops", KeyType="ed25519")
    (tmp_path / "installer.exe").touch()
    fleet.aws.habits.console_output = "booting"
    with quick_deploy.pretended(tmp_path / "deploy") as (deploy, _):
        deploy |= {"keyname": "ops", "ssh_connect_timeout": 0.2}
        windows = {"win_installer": str(tmp_path / "installer.exe"), "win_password": "auto"}
        fleet.profile("prod-web", **deploy, known_hosts_file=str(tmp_path / "known"))
        fleet.profile("prod-web", **(windows if awaited == "Windows password" else {}))

        with fails(f"Gave up after 0.2 s of waiting for .*{awaited}"):
            if awaited == "volume":
                fleet.aws.add_instance(PROD, "web1")
                fleet.aws.habits.unknown_for = 3600
                fleet.provider("prod", wait_for_ip_timeout=0.2)
                wanted = [{"device": "/dev/sdf", "size": 1}]
                function(fleet, "create_attach_volumes", name="web1", volumes=wanted)
            else:
                fleet.client().profile("prod-web", ["web1"])


def test_a_new_private_key_and_a_copys_id_are_returned(fleet):
    snapshot = function(fleet, "create_snapshot", volume_id=driver.add_volume(fleet))["snapshotId"]
    source = {"source_region": "us-east-1", "source_snapshot_id": snapshot}

    (pair,), _ = function(fleet, "create_keypair", keyname="k")
    (copied,), _ = function(fleet, "copy_snapshot", **source)

    assert "PRIVATE KEY" in pair["keyMaterial"]
    held = fleet.aws.client("ec2", PROD).describe_snapshots()["Snapshots"]
    assert [one["SnapshotId"] for one in held] == [snapshot, copied["snapshotId"]]


def test_a_key_can_be_imported_and_pricing_says_that_it_is_withdrawn(fleet, ec2, tmp_path):
    ec2.create_key_pair(KeyName="first", KeyType="ed25519")
    (first,) = ec2.describe_key_pairs(IncludePublicKey=True)["KeyPairs"]
    (tmp_path / "key.pub").write_text(first["PublicKey"])

    function(fleet, "import_keypair", keyname="second", file=str(tmp_path / "key.pub"))

    assert [one["KeyName"] for one in ec2.describe_key_pairs()["KeyPairs"]] == ["first", "second"]
    with fails("withdrawn"):
        function(fleet, "show_pricing", profile="prod-web")


def test_an_action_can_be_given_arguments(fleet, ec2):
    instance_id = fleet.aws.add_instance(PROD, "web1")
    (volume_id,) = driver.volumes(fleet)

    for fun in ("get_tags", "show_instance", "get_console_output", "stop", "start", "show_volume"):
        assert instance_id in str(action(fleet, fun, instance_id=instance_id))
    assert action(fleet, "show_term_protect", instance_id=instance_id) == "false"
    action(fleet, "set_tags", resource_id=volume_id, team="shop")

    assert driver.tags(driver.volumes(fleet)[volume_id]) == {"team": "shop"}
    assert [one.tags for one in fleet.aws.instances()] == [{"Name": "web1"}]


def test_a_volume_is_not_detached_from_another_instance(fleet):
    fleet.aws.add_instance(PROD, "web1")
    holder = fleet.aws.add_instance(PROD, "db1")
    volume_id = driver.add_volume(fleet, on=holder)

    with fails("InvalidAttachment.NotFound"):
        function(fleet, "detach_volume", name="web1", volume_id=volume_id)

    assert driver.holders(fleet, volume_id) == [holder]
