"""Every action, by ``-a`` and aimed at one provider by ``-f``."""

import inspect

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support import contract
from tests.support import driver
from tests.support.fleet import DEV
from tests.support.fleet import PROD


class Web1:
    """prod's web1, between two neighbours in an EC2 that ignores filters."""

    def __init__(self, fleet):
        self.fleet, self.aws, self.way = fleet, fleet.aws, "-a"
        self.first = self.aws.add_instance(PROD, "first")
        self.id = self.aws.add_instance(PROD, "web1", tags={"old": "x"})
        self.last = self.aws.add_instance(PROD, "last")
        self.aws.habits.ignore_filters = True

    def __call__(self, fun, /, **kwargs):
        if self.way == "-a":
            return driver.action(self.fleet, fun, **kwargs)
        aim = {"name": "web1"} if self.way == "name" else {"instance_id": self.id}
        return driver.function(self.fleet, fun, **aim, **kwargs)

    def now(self):
        return driver.describe(self.fleet, self.id)


def show_instance(web1):
    node = web1("show_instance")
    assert (node["instanceId"], node["name"], node["state"]) == (web1.id, "web1", "running")


def stop_start_and_reboot(web1):
    (change,) = web1("stop")
    assert (change["instanceId"], change["previousState"]["name"]) == (web1.id, "running")
    assert web1.now()["State"]["Name"] == "stopped"
    (change,) = web1("start")
    assert (change["instanceId"], change["previousState"]["name"]) == (web1.id, "stopped")
    assert web1("reboot") == {"Reboot": "Complete"}
    assert len(web1.aws.calls("RebootInstances")) == 1


def tags(web1):
    def held(found):
        assert {tag["resourceId"] for tag in found} == {web1.id}
        return {tag["key"]: tag["value"] for tag in found}

    expected = {"Name": "web1", "équipe": "a=b, <c> & d", "blank": None}
    given = {"équipe": "a=b, <c> & d", "blank": "", "more": "007"}
    assert held(web1("set_tags", **given)) == expected | {"old": "x", "more": "007"}
    assert held(web1("del_tags", tags="old, more")) == expected
    assert held(web1("get_tags")) == expected


def protection(web1):
    assert web1("enable_term_protect") == "true"
    assert web1("show_term_protect") == "true"
    assert web1("disable_term_protect") == "false"


def monitoring(web1):
    assert web1("enable_detailed_monitoring") == {"state": "enabled"}
    assert web1("show_detailed_monitoring") == {"state": "enabled"}
    assert web1("disable_detailed_monitoring") == {"state": "disabled"}


def volumes(web1):
    fleet = web1.fleet
    spare = driver.add_volume(fleet)
    assert web1("attach_volume", volume_id=spare, device="/dev/sdf")[0] == []
    assert driver.holders(fleet, spare) == [web1.id]
    disk = {"device_name": "/dev/sdf", "volume_id": spare}
    assert web1("delvol_on_destroy", device="/dev/sdf") == [disk | {"deleteOnTermination": "true"}]
    assert web1("show_delvol_on_destroy", volume_id=spare)[0]["deleteOnTermination"] == "true"
    kept = web1("keepvol_on_destroy")
    assert [one["deleteOnTermination"] for one in kept] == ["false", "false"]
    shown = {one["volumeId"] for one in web1("show_volume")[0]}
    assert shown == {one["volume_id"] for one in kept}
    web1("detach_volume", volume_id=spare)
    web1("delete_volume", volume_id=spare)
    assert spare not in driver.volumes(fleet)

    wanted = "[{device: /dev/sdg, size: 7}]"
    (sentence,) = web1("create_attach_volumes", volumes=wanted, del_all_vols_on_destroy="True")
    made = web1.now()["BlockDeviceMappings"][-1]["Ebs"]
    assert sentence == f"{made['VolumeId']} attached to {web1.id} (aka web1) as device /dev/sdg"
    assert made["DeleteOnTermination"] is True


def console(web1):
    web1.aws.habits.console_output = "démarré\n"
    shown = web1("get_console_output")
    assert (shown["instanceId"], shown["output_decoded"]) == (web1.id, "démarré\n".encode())
    assert "output" not in shown
    assert web1("get_password_data")["instanceId"] == web1.id


def ssm(web1):
    (made,) = web1("ssm_create_association", ssm_document="baseline")
    assert made["AssociationDescription"]["InstanceId"] == web1.id
    assert web1("ssm_describe_association", ssm_document="baseline") == [made]


def rename(web1):
    (web1.fleet.salt.pki_dir / "minions" / "web1").write_text("key")
    assert web1("rename", newname="web2") is None
    assert driver.tags(web1.now())["Name"] == "web2"
    assert web1.fleet.salt.accepted_keys() == ["web2"]
    driver.function(web1.fleet, "rename", name="web2", newname="web1")


def destroy(web1):
    (web1.fleet.salt.pki_dir / "minions" / "last").write_text("key")
    assert web1.fleet.salt.accepted_keys() == ["last", "web1"]
    assert web1("destroy")["instanceId"] == web1.id
    assert web1.now()["State"]["Name"] == "terminated"
    assert web1.fleet.salt.accepted_keys() == ["last"]


STORIES = [
    *(show_instance, stop_start_and_reboot, tags, protection, monitoring),
    *(volumes, console, ssm, rename, destroy),
]


@pytest.fixture
def web1(fleet):
    return Web1(fleet)


def test_the_stories_tell_of_every_action():
    told = "".join(map(inspect.getsource, STORIES))
    assert [name for name in contract.ACTIONS if f'web1("{name}"' not in told] == []


@pytest.mark.parametrize(
    "way",
    [pytest.param("-a", marks=pytest.mark.slow), "name", "instance_id"],
)
def test_every_action_reaches_its_instance_through_the_role(fleet, web1, way):
    web1.way = way

    for story in STORIES:
        story(web1)

    sent = [call for call in fleet.aws.calls() if call.action != "DescribeInstances"]
    assert {call.account for call in sent if call.service != "sts"} <= {PROD}
    assert {role for _, role in driver.callers(fleet)} == {"salt"}
    assert web1.first not in str(sent) and web1.last not in str(sent)


def test_aiming_at_a_provider_needs_no_other_account(fleet, web1):
    fleet.aws.add_role(DEV, trusts=[])

    result = fleet.cloud("-f", "stop", "prod", "name=web1")

    assert result.json["prod"]["ec2"][0]["instanceId"] == web1.id
    assert fleet.accounts_called() == {PROD}


def test_destroy_at_one_provider_spares_a_namesake_and_the_key_until_the_last_goes(fleet, web1):
    other = fleet.aws.add_instance(DEV, "web1")
    (fleet.salt.pki_dir / "minions" / "web1").write_text("key")

    result = fleet.cloud("-f", "destroy", "prod", "name=web1")
    assert fleet.live() == [(DEV, "web1"), (PROD, "first"), (PROD, "last")]
    assert fleet.salt.accepted_keys() == ["web1"]
    assert "Minion key web1 is kept" in result.stderr

    driver.function(fleet, "destroy", "dev", instance_id=other)
    assert fleet.salt.accepted_keys() == []


def test_an_instance_in_another_region_is_acted_on_there(fleet):
    fleet.provider("prod", locations=["eu-west-1"])
    listed = fleet.aws.add_instance(PROD, "web1", "eu-west-1")
    unlisted = fleet.aws.add_instance(PROD, "web1", "us-west-2")

    driver.action(fleet, "stop")
    driver.function(fleet, "stop", name="web1", location="us-west-2")

    stops = [(call.region, call.params["InstanceId.1"]) for call in fleet.writes()]
    assert stops == [("eu-west-1", listed), ("us-west-2", unlisted)]


def test_an_argument_that_contradicts_the_name_stops_the_action(fleet, web1):
    result = fleet.cloud("-a", "stop", "web1", "location=eu-west-1", exits=1)
    assert "location=eu-west-1 contradicts" in result.output
    with pytest.raises(SaltCloudSystemExit, match="name=last contradicts"):
        web1("stop", name="last")

    assert fleet.writes() == []


def test_a_bad_aim_or_argument_is_explained_and_changes_nothing(fleet, web1):
    elsewhere = fleet.aws.add_instance(DEV, "db1")
    named = {"name": "web1"}
    cases = [
        ("stop", {}, "needs name=NAME or instance_id=ID"),
        ("destroy", {}, "needs name=NAME or instance_id=ID"),
        ("destroy", {"name": "db1"}, "no live instance db1 in us-east-1"),
        ("destroy", {"name": "web*"}, "no live instance web"),
        ("destroy", {"instance_id": elsewhere}, f"no live instance {elsewhere}"),
        ("destroy", {"instance_id": "web1"}, "not an instance id"),
        ("destroy", {**named, "instance_id": web1.last}, f"and not {web1.last}"),
        ("destroy", {**named, "instanceid": web1.last}, "Write instance_id"),
        ("rename", named, "needs newname="),
        ("rename", {**named, "newname": "last"}, f"last is taken by {web1.last}"),
        ("set_tags", named, "at least one KEY=VALUE"),
        ("set_tags", {**named, "aws:team": "x"}, "which AWS reserves"),
        ("del_tags", {**named, "tags": ","}, "Name the tags to delete"),
        ("attach_volume", {**named, "volume_id": "vol-1"}, "needs device="),
        ("delvol_on_destroy", {**named, "device": "/dev/sdz"}, "has no such volume"),
        ("delvol_on_destroy", {**named, "device": ""}, "device is empty"),
        ("delvol_on_destroy", {**named, "disk": "/dev/sdf"}, "It takes device, volume_id"),
        ("create_attach_volumes", {**named, "volumes": "[{"}, "not valid YAML"),
        ("create_attach_volumes", {**named, "volumes": "[{size: 1}]"}, "needs device"),
        ("get_password_data", {**named, "key_file": "/no/such.pem"}, "cannot read /no/such.pem"),
        ("ssm_create_association", named, "needs ssm_document="),
    ]
    for fun, kwargs, said in cases:
        with pytest.raises(SaltCloudSystemExit, match=said):
            driver.function(fleet, fun, **kwargs)

    assert fleet.writes() == []


def test_the_tag_functions_take_any_resource_and_then_name_is_a_tag(fleet):
    volume_id = driver.add_volume(fleet)

    driver.function(fleet, "set_tags", resource_id=volume_id, name="data", location="attic", a="b")
    driver.function(fleet, "del_tags", resource_id=volume_id, tags="a")

    found = driver.function(fleet, "get_tags", instance_id=volume_id)
    assert {tag["key"]: tag["value"] for tag in found} == {"name": "data", "location": "attic"}


def test_volumes_that_outlive_a_failed_attachment_are_named(fleet, web1):
    before = set(driver.volumes(fleet))
    fleet.aws.fail("AttachVolume")

    with pytest.raises(SaltCloudSystemExit, match="These were made, and remain") as raised:
        web1("create_attach_volumes", volumes=[{"device": "/dev/sdf", "size": 1}])

    (made,) = set(driver.volumes(fleet)) - before
    assert made in str(raised.value)


def test_a_windows_password_is_decrypted_with_the_launch_key_and_no_other(fleet, tmp_path):
    ec2 = fleet.aws.client("ec2", PROD)
    right, wrong = (ec2.create_key_pair(KeyName=name)["KeyMaterial"] for name in ("win", "other"))
    (tmp_path / "win.pem").write_bytes(right.replace("\n", "\r\n").encode())
    ec2.run_instances(
        ImageId=fleet.aws.add_image("windows", windows=True),
        KeyName="win",
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "w"}]}],
    )

    def ask(**key):
        return driver.function(fleet, "get_password_data", name="w", **key)

    assert ask()["passwordData"] and "password" not in ask()
    assert ask(key=right)["password"] == fleet.aws.habits.windows_password
    assert ask(key_file=str(tmp_path / "win.pem"))["password"] == fleet.aws.habits.windows_password
    for key in (wrong, "not a key"):
        with pytest.raises(SaltCloudSystemExit, match="cannot be decrypted"):
            ask(key=key)


def test_the_console_can_be_printed_as_json(fleet, web1):
    fleet.aws.habits.console_output = "démarré"

    shown = fleet.cloud("-a", "get_console_output", "web1").json["prod"]["ec2"]["web1"]

    assert "marr" in shown["output_decoded"]
