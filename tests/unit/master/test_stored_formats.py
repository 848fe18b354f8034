"""What an earlier release stored still opens.

stored/format1 is the cache directory of the master ``frozen-master`` after two creates: web1 under
prod, which finished, and web2 under dev, whose launch was left in doubt. Never regenerate it.
"""

import json
import pathlib
import shutil
import types

import msgpack
import pytest
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.master import records
from tests.support import safety
from tests.support import upkeep
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import OLD_KEY
from tests.support.safety import accept
from tests.support.safety import add_subnet
from tests.support.safety import make_full

pytestmark = pytest.mark.slow

FROZEN = pathlib.Path(__file__).parent / "stored" / "format1"
WEB1_ID = "i-7baf8265fd0d0a11c"
WEB1_TOKEN = "ec2xacct1-5d435609-094c6e3aa10c4842844ad020087b4f77"
WEB2_TOKEN = "ec2xacct1-5d435609-8fd0e40e09b44c6abc2949c85af27d0e"
WEB1_ADDRESS_TAG = {"Key": "saltext-ec2xacct:allocated-for", "Value": f"{WEB1_TOKEN}/0"}
A_MINUTE_LATER = 1798188885


@pytest.fixture(autouse=True)
def frozen_master(fleet):
    fleet.salt.configure("master", id="frozen-master")
    fleet.salt.configure("cloud", update_cachedir=True, diff_cache_events=True)


@pytest.fixture
def stored(fleet, monkeypatch):
    shutil.copytree(FROZEN, fleet.salt.cache_dir, dirs_exist_ok=True)
    monkeypatch.setattr(records, "time", types.SimpleNamespace(time=lambda: A_MINUTE_LATER))


def launch(fleet, name, token, **params):
    return fleet.aws.client("ec2", PROD).run_instances(
        ImageId=fleet.aws.image,
        MinCount=1,
        MaxCount=1,
        ClientToken=token,
        TagSpecifications=[{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": name}]}],
        **params,
    )["Instances"][0]["InstanceId"]


def record_of(cache_dir, name):
    (path,) = (one for one in cache_dir.rglob("*.json") if f'"{name}"' in one.read_text())
    return path


def test_an_unfinished_record_lends_its_token_to_the_next_run(fleet, stored):
    fleet.client().profile("dev-web", ["web2"])

    (sent,) = fleet.aws.calls("RunInstances")
    assert (sent.account, sent.params["ClientToken"]) == (DEV, WEB2_TOKEN)


def test_a_finished_record_tells_destroy_which_key_is_the_instances(fleet, stored):
    rewrite(fleet, "web1", instance_id=launch(fleet, "web1", WEB1_TOKEN), public_key=OLD_KEY)
    accept(fleet, "web1", "web1.shop.test")

    fleet.client().destroy(["web1"])

    assert fleet.salt.accepted_keys() == ["web1"]
    assert [record.name for record in safety.records(fleet).values()] == ["web2"]


def test_the_index_tells_destroy_the_profile_of_a_host_with_no_record(fleet, stored):
    fleet.profile("prod-web", minion={"append_domain": "other.test"})
    record_of(fleet.salt.cache_dir, "web1").unlink()
    fleet.aws.add_instance(PROD, "web1")
    accept(fleet, "web1.other.test")

    fleet.client().destroy(["web1"])

    assert fleet.salt.accepted_keys() == []


def test_a_cached_node_is_compared_with_the_listing(fleet, stored):
    successor = fleet.aws.add_instance(PROD, "web1")

    fleet.client().full_query()

    (event,) = fleet.salt.events("salt/cloud/web1/cache_node_diff")
    assert (event.data["cache_data"]["id"], event.data["new_data"]["id"]) == (WEB1_ID, successor)


def test_a_host_name_in_a_client_token_makes_nothing_ours(fleet):
    fleet.salt.configure("cloud", enable_hard_maps=True)
    fleet.aws.add_instance(PROD, "mapped")
    launch(fleet, "theirs", WEB1_TOKEN)

    fleet.client().map_run(map_data={"prod-web": ["mapped"]}, hard=True)

    assert fleet.live() == [(PROD, "mapped"), (PROD, "theirs")]


def test_the_tag_marks_an_elastic_ip_as_ours_with_no_file_at_all(fleet):
    fleet.provider("prod", release_eips_on_destroy=True)
    ec2, subnet = fleet.aws.client("ec2", PROD), add_subnet(fleet.aws, PROD)
    created = ec2.create_network_interface(SubnetId=subnet["SubnetId"])["NetworkInterface"]
    interface = {"NetworkInterfaceId": created["NetworkInterfaceId"]}
    tagging = [{"ResourceType": "elastic-ip", "Tags": [WEB1_ADDRESS_TAG]}]
    address = ec2.allocate_address(TagSpecifications=tagging)["AllocationId"]
    ec2.associate_address(AllocationId=address, **interface)
    launch(fleet, "web1", WEB1_TOKEN, NetworkInterfaces=[{"DeviceIndex": 0, **interface}])

    fleet.client().destroy(["web1"])

    assert ec2.describe_addresses()["Addresses"] == []


def test_the_cache_and_the_token_are_still_written_in_format_1(fleet):
    make_full(fleet)
    fleet.client().profile("prod-web", ["web1"])

    def shape(cache_dir):
        index = msgpack.unpackb((cache_dir / "index.p").read_bytes())
        node = msgpack.unpackb((cache_dir / "active/ec2/prod/web1.p").read_bytes())
        summary = ("id", "image", "name", "size", "state", "private_ips", "public_ips")
        return index, [type(node[key]) for key in summary]

    assert shape(fleet.salt.cache_dir) == shape(FROZEN)
    token = fleet.aws.calls("RunInstances")[0].params["ClientToken"]
    assert (token[:19], len(token)) == (WEB1_TOKEN[:19], len(WEB1_TOKEN))


def rewrite(fleet, name, **changes):
    path = record_of(fleet.salt.cache_dir, name)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_damaged_record_stops_its_name_until_it_is_given_up(fleet, stored):
    rewrite(fleet, "web2", started="soon")
    with pytest.raises(SaltCloudSystemExit, match="cannot be read") as refusal:
        fleet.client().profile("dev-web", ["web2"])
    assert fleet.writes() == []

    upkeep.settle(fleet, str(refusal.value).partition("To give it up: ")[2])

    fleet.client().profile("dev-web", ["web2"])
    assert fleet.live() == [(DEV, "web2")]
