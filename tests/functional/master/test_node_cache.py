"""The node cache and its events, which rosters, pillars and reactors read."""

import msgpack
import pytest

from tests.support import driver
from tests.support.fleet import DEV
from tests.support.fleet import PROD


@pytest.fixture
def caching(fleet):
    fleet.salt.configure("cloud", update_cachedir=True, diff_cache_events=True)
    return fleet


def cached(fleet):
    root = fleet.salt.cache_dir
    return {
        str(path.relative_to(root)): msgpack.unpackb(path.read_bytes())
        for path in root.rglob("*.p")
    }


def cache_events(fleet):
    found = [event for event in fleet.salt.events() if "/cache_node_" in event.tag]
    return [(event.tag.removeprefix("salt/cloud/"), event.data) for event in found]


def test_create_caches_the_node_and_destroy_drops_it(caching):
    made = caching.client().profile("prod-web", ["web1"], deploy=False)["web1"]
    del made["Error"]

    entry = {"id": "web1", "profile": "prod-web", "driver": "ec2", "provider": "ec2"}
    assert cached(caching) == {"index.p": {"web1": entry}, "active/ec2/prod/web1.p": made}

    driver.function(caching, "destroy", name="web1")
    assert cached(caching) == {"index.p": {}}


def test_a_listing_tells_of_new_changed_and_missing_nodes_once(caching):
    caching.salt.configure("cloud", cache_event_strip_fields="instanceId")
    instance_id = caching.aws.add_instance(PROD, "web1.example.com")
    ec2 = caching.aws.client("ec2", PROD)

    caching.client().query()
    full = driver.function(caching, "list_nodes_full")["web1.example.com"]
    assert cached(caching) == {"active/ec2/prod/web1.example.com.p": full}
    ec2.stop_instances(InstanceIds=[instance_id])
    driver.function(caching, "list_nodes")
    ec2.create_tags(Resources=[instance_id], Tags=[{"Key": "Name", "Value": "../../web2"}])
    driver.function(caching, "list_nodes")

    tags, (new, changed, missing) = zip(*cache_events(caching), strict=True)
    assert tags == tuple(f"web1.example.com/cache_node_{one}" for one in ("new", "diff", "missing"))
    assert new["new_data"] == {key: full[key] for key in full if key != "instanceId"}
    assert (changed["cache_data"], changed["new_data"]["state"]) == (new["new_data"], "stopped")
    assert missing["missing node"] == "web1.example.com"
    assert {(one["account_id"], one["region"]) for one in (new, changed, missing)} == {
        (PROD, "us-east-1")
    }
    assert cached(caching) == {}


def test_a_listing_that_fails_or_looks_elsewhere_evicts_nothing(caching):
    caching.aws.add_instance(PROD, "web1")
    caching.aws.add_instance(DEV, "web1")
    caching.client().query()
    before = cached(caching)

    caching.cloud("-Q", "-L", "eu-west-1")
    caching.aws.fail("DescribeInstances", account=PROD)
    caching.client().query()

    assert set(before) == {"active/ec2/prod/web1.p", "active/ec2/dev/web1.p"}
    assert cached(caching) == before


def test_show_instance_by_id_caches_the_node_but_not_over_a_namesake(caching):
    first, second = (caching.aws.add_instance(PROD, "web1") for _ in range(2))

    for instance_id in (first, second):
        driver.function(caching, "show_instance", instance_id=instance_id)

    assert cached(caching)["active/ec2/prod/web1.p"]["id"] == first


def test_nothing_is_cached_unless_asked_and_a_damaged_file_is_replaced(fleet):
    instance_id = fleet.aws.add_instance(PROD, "web1")
    driver.function(fleet, "list_nodes_full")
    assert cached(fleet) == {}

    fleet.salt.configure("cloud", update_cachedir=True)
    fleet.salt.write("../cache/active/ec2/prod/web1.p", b"\xc1 not msgpack")
    driver.function(fleet, "list_nodes_full")

    assert cached(fleet)["active/ec2/prod/web1.p"]["id"] == instance_id
    assert cache_events(fleet) == []
