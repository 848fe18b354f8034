"""Records that are damaged, given up or not where they were cost no host anything in silence."""

import pytest
import salt.cache
from salt.exceptions import SaltCloudSystemExit

from saltext_ec2xacct.runners import ec2xacct_upkeep
from tests.support import safety
from tests.support import upkeep
from tests.support.targeting import compile_pillar
from tests.support.targeting import deployed
from tests.support.targeting import master_opts


def test_a_folder_that_is_moved_is_missed_until_the_setting_names_it(fleet, tmp_path):
    deployed(fleet, "prod", "web1")
    safety.master_of(fleet).records.folder.rename(tmp_path / "moved")

    fleet.salt.configure("cloud", ec2_records_dir=str(tmp_path / "misspelt"))
    assert "_errors" in compile_pillar(fleet, "web1")

    fleet.salt.configure("cloud", ec2_records_dir=str(tmp_path / "moved"))
    assert compile_pillar(fleet, "web1")["ec2xacct"]["profile"] == "prod-web"


def test_the_destroy_of_an_ended_host_fails_if_its_record_is_damaged(fleet):
    deployed(fleet, "prod", "web1", state="terminated")
    store = safety.master_of(fleet).records
    (store.folder / "hosts" / f"{store.named('web1')[0].id}.json").write_text("{")

    with pytest.raises(SaltCloudSystemExit, match="cannot be read"):
        fleet.client().destroy(["web1"])


def test_forgetting_a_host_spares_a_key_that_a_later_host_was_given_too(fleet):
    first = deployed(fleet, "prod", "web1", state="terminated", public_key="stated")
    safety.rewrite_record(fleet, first, alias="gone", account_id="9" * 12, launched_at=1)
    (record,) = safety.records(fleet).values()
    deployed(fleet, "prod", "web1", public_key="stated")

    report = upkeep._run(fleet, ec2xacct_upkeep.forget, record.id)

    assert (report["minion_id"], safety.keys(fleet)) == (None, {"web1": "stated"})
    assert safety.master_of(fleet).records.get(record.id) is None


def test_a_destroyed_host_does_not_vouch_for_the_key_that_it_spared(fleet):
    safety.accept(fleet, "db1")
    grains = {"grains": {"ipv4": ["192.0.2.7"]}}
    salt.cache.Cache(master_opts(fleet)).store("minions/db1", "data", grains)
    fleet.client().profile("prod-web", ["db1"])
    fleet.client().destroy(["db1"])

    with safety.deploying_nowhere(fleet), pytest.raises(SaltCloudSystemExit, match="nothing shows"):
        fleet.client().profile("prod-web", ["db1"])
    assert safety.keys(fleet) == {"db1": safety.OLD_KEY}
