"""A cache that cannot be used fails nothing."""

from saltext_ec2xacct.targeting.listings import Listings
from tests.support.fleet import PROD
from tests.support.launching import only_prod
from tests.support.targeting import master_of


def test_a_host_is_made_listed_and_destroyed_without_the_cache(fleet, caplog):
    only_prod(fleet)
    fleet.salt.configure("cloud", update_cachedir=True)
    # These stop root too, as no mode would.
    (fleet.salt.cache_dir / "index.p").mkdir(parents=True)
    (fleet.salt.cache_dir / "active").touch()

    fleet.client().profile("prod-web", ["web1"])
    assert fleet.live() == [(PROD, "web1")]
    assert list(fleet.client().full_query()["prod"]["ec2"]) == ["web1"]

    master = master_of(fleet)
    provider = master.config.providers["prod"]
    listings = Listings(fleet.salt.cache_dir / "active/listings", master.locks, 300)
    assert [one.name for one in listings.live(provider, provider.account()).values()] == ["web1"]

    fleet.client().destroy(["web1"])
    assert fleet.live() == []
    assert "Commands go on without the cache" in caplog.text
