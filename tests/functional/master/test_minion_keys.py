"""Never the wrong minion key."""

import contextlib

import pytest
from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import OLD_KEY
from tests.support.safety import accept
from tests.support.safety import deploying_nowhere
from tests.support.safety import keys
from tests.support.safety import master_of


@pytest.fixture
def deploying(fleet):
    with deploying_nowhere(fleet):
        yield


def create(fleet, route):
    client = fleet.client()
    if route == "profile":
        return client.profile("prod-web", ["web1"])
    if route == "map":
        return client.map_run(map_data={"prod-web": ["web1"]})
    return client.create("prod", ["web1"], image=fleet.aws.image, size="t3.micro")


@pytest.mark.parametrize("route", ["profile", "map", "create"])
def test_a_refused_create_never_writes_the_existing_key(fleet, deploying, route):
    accept(fleet, "web1")
    path = fleet.salt.pki_dir / "minions" / "web1"
    before = path.stat().st_mtime_ns

    fault = fleet.aws.fail("DescribeInstances", account=PROD)
    with pytest.raises(SaltCloudSystemExit, match="could not be listed"):
        create(fleet, route)
    fault.times = fault.hits
    fleet.aws.add_instance(DEV, "web1")
    with contextlib.suppress(SaltCloudSystemExit):
        create(fleet, route)

    assert fleet.writes() == []
    assert (path.stat().st_mtime_ns, path.read_text()) == (before, OLD_KEY)


@pytest.mark.parametrize("route", ["profile", "map", "create"])
@pytest.mark.parametrize("existing", [[], ["web1"]], ids=["new", "overwritten"])
def test_a_launch_that_fails_leaves_the_keys_as_they_were(fleet, deploying, route, existing):
    accept(fleet, *existing)
    master_of(fleet).cache.set_indexed("web1", {"driver": "ec2", "provider": "prod"})
    seen = []
    fleet.aws.fail("RunInstances").callback = lambda: seen.append(keys(fleet)["web1"])

    with contextlib.suppress(SaltCloudSystemExit):
        create(fleet, route)

    assert seen[0] == OLD_KEY if existing else "PUBLIC KEY" in seen[0]
    assert keys(fleet) == dict.fromkeys(existing, OLD_KEY)


def test_a_create_does_not_replace_the_key_of_a_machine_outside_ec2(fleet, deploying):
    accept(fleet, "web1")

    with pytest.raises(SaltCloudSystemExit, match=r"nothing shows.*salt-key -d web1"):
        create(fleet, "profile")

    assert (fleet.writes(), keys(fleet)) == ([], {"web1": OLD_KEY})


@pytest.mark.parametrize(
    "present",
    [["web1.other"], ["web1", "web1.other"], ["web1", "web1.a", "web1.b"], ["web1", "web10"]],
    ids=" ".join,
)
def test_destroy_removes_its_own_key_and_no_other(fleet, present):
    fleet.aws.add_instance(PROD, "web1")
    accept(fleet, *present)

    fleet.client().destroy(["web1"])

    assert fleet.live() == []
    assert fleet.salt.accepted_keys() == [key for key in present if key != "web1"]


@pytest.mark.parametrize(
    ("settings", "own"),
    [
        ({"minion": {"append_domain": "shop.test"}}, "web1.shop.test"),
        ({"use_fqdn": True, "domain": "shop.test"}, "web1.shop.test"),
        ({"minion": {"id": "front"}}, "front"),
    ],
    ids=["append_domain", "use_fqdn", "id"],
)
def test_destroy_knows_the_key_by_the_id_that_the_create_gave_it(fleet, deploying, settings, own):
    fleet.profile("prod-web", **settings)
    accept(fleet, "web1")
    with pytest.raises(SaltCloudSystemExit, match="kept for inspection"):
        create(fleet, "profile")
    assert set(keys(fleet)) == {"web1", own}

    fleet.client().destroy(["web1"])

    assert keys(fleet) == {"web1": OLD_KEY}


@pytest.mark.parametrize("parallel", [[], ["-P"]], ids=["serial", "parallel"])
def test_a_failed_destroy_keeps_its_key_and_its_name(fleet, parallel):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_instance(PROD, "web2")
    accept(fleet, "web1", "web2")
    fleet.aws.fail("TerminateInstances", skip=1)

    result = fleet.cloud(*parallel, "-d", "web1", "web2", exits=1)

    ((_, survivor),) = fleet.live()
    assert fleet.salt.accepted_keys() == [survivor]
    assert "UnauthorizedOperation" in result.output


def test_the_key_stays_until_the_last_namesake_is_gone(fleet):
    first = fleet.client().profile("prod-web", ["web1"])["web1"]["id"]
    fleet.aws.add_instance(DEV, "web1")
    accept(fleet, "web1")

    fleet.client().destroy([first])
    assert fleet.salt.accepted_keys() == ["web1"]
    assert b"web1" in (fleet.salt.cache_dir / "index.p").read_bytes()

    fleet.client().destroy(["web1"])
    assert fleet.salt.accepted_keys() == []


def test_a_map_destroy_keeps_the_key_of_a_namesake_in_another_account(fleet):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_instance(PROD, "web1")
    accept(fleet, "web1")

    fleet.cloud("-d", "-m", fleet.map({"prod-web": ["web1"]}))

    assert fleet.live() == [(DEV, "web1")]
    assert fleet.salt.accepted_keys() == ["web1"]


def test_beside_a_silent_account_only_a_key_that_we_accepted_is_removed(fleet, deploying):
    with pytest.raises(SaltCloudSystemExit, match="kept for inspection"):
        create(fleet, "profile")
    fleet.aws.add_instance(PROD, "web2")
    accept(fleet, "web2")
    fleet.aws.fail("DescribeInstances", account=DEV)

    for name in ("web1", "web2"):
        fleet.client().action("destroy", provider="prod", kwargs={"name": name})

    assert fleet.live() == []
    assert fleet.salt.accepted_keys() == ["web2"]


def test_destroying_a_dead_instance_by_id_keeps_the_key_of_its_successor(fleet):
    dead = fleet.aws.add_instance(PROD, "web1", state="terminated")
    fleet.aws.add_instance(PROD, "web1")
    accept(fleet, "web1")

    fleet.client().destroy([dead])

    assert fleet.live() == [(PROD, "web1")]
    assert fleet.salt.accepted_keys() == ["web1"]


@pytest.mark.parametrize(
    ("lent", "own"),
    [
        ({"minion": {"append_domain": "other.test"}}, {}),
        ({}, {"deploy": "true"}),
    ],
    ids=["lent domain", "deploy as text"],
)
def test_the_key_is_accepted_under_the_id_that_the_minion_will_have(fleet, deploying, lent, own):
    """Core lends the settings of an alias named ec2, and accepts a key only for a true boolean."""
    fleet.provider("ec2", role_arn=fleet.providers["dev"]["role_arn"], **lent)
    fleet.profile("prod-web", **own)
    accept(fleet, "web1.other.test")

    assert "kept for inspection" in create(fleet, "map")["web1"]["Error"]

    held = keys(fleet)
    assert "PUBLIC KEY" in held.pop("web1")
    assert held == {"web1.other.test": OLD_KEY}


def test_a_deploy_that_core_only_borrowed_replaces_no_key(fleet):
    fleet.provider("ec2", role_arn=fleet.providers["dev"]["role_arn"], deploy=True, keysize=2048)
    accept(fleet, "web1")

    fleet.client().map_run(map_data={"prod-web": ["web1"]}, deploy=False)

    assert fleet.live() == [(PROD, "web1")]
    assert keys(fleet) == {"web1": OLD_KEY}


def test_destroy_knows_that_cloud_create_took_no_domain_from_the_provider(fleet, deploying):
    fleet.provider("prod", use_fqdn=True, domain="shop.test")
    accept(fleet, "web1.shop.test")
    with pytest.raises(SaltCloudSystemExit, match="kept for inspection"):
        create(fleet, "create")

    fleet.client().destroy(["web1"])

    assert keys(fleet) == {"web1.shop.test": OLD_KEY}


def test_a_keysize_in_quotes_is_refused_before_core_trips_on_it(fleet, deploying):
    fleet.profile("prod-web", keysize="2048")

    with pytest.raises(SaltCloudSystemExit, match=r"prod-web.*keysize.*quotes"):
        create(fleet, "map")

    assert fleet.writes() == []
