"""A host that Salt's own driver made is adopted, and is then as one of ours."""

import pytest
import salt.version

from tests.functional.manual.test_upkeep import PAGE
from tests.functional.manual.test_upkeep import without_ids
from tests.support import quick_deploy
from tests.support import stock
from tests.support import upkeep
from tests.support.applying import apply
from tests.support.applying import described
from tests.support.applying import only
from tests.support.applying import plan
from tests.support.driver import ZONE
from tests.support.fleet import PROD
from tests.support.launching import disks_of
from tests.support.targeting import compile_pillar


@pytest.mark.slow
@pytest.mark.skipif(
    salt.version.__saltstack_version__.major != 3007, reason="Stock Salt 3007 is the reference."
)
def test_a_host_of_stocks_passes_plan_pillar_audit_and_destroy(fleet, tmp_path):
    ec2, minion_id = fleet.aws.client("ec2", PROD), "web1.example.com"
    ec2.create_key_pair(KeyName="stock", KeyType="ed25519")
    data = {"device": "/dev/sdf", "size": 2, "type": "gp2"}
    fleet.salt.providers({"prod": fleet.providers["prod"] | {"wait_for_ip_interval": 0.1}})
    with quick_deploy.pretended(tmp_path / "deploy") as (deploy, path):
        deploy["minion"]["append_domain"] = "example.com"
        usual = {"provider": "prod", "image": fleet.aws.image, "size": "t3.micro"}
        profile = usual | deploy | {"keyname": "stock", "availability_zone": ZONE}
        fleet.salt.profiles({"prod-web": profile | {"volumes": [data]}})
        hosts = str(fleet.map({"prod-web": ["web1"]}))
        made = fleet.salt.cloud("-m", hosts, env=stock.environment() | {"PATH": path})
    assert made.returncode == 0, made.output
    key = (fleet.salt.pki_dir / "minions" / minion_id).read_text()
    assert (only(plan(fleet))["ours"], compile_pillar(fleet, minion_id)) == (False, {})
    assert [finding["kind"] for finding in upkeep.audit(fleet)["findings"]] == ["adoptable"]

    adopted = fleet.salt.run("salt-run", "ec2xacct.adopt", f"map={hosts}")

    assert (adopted.returncode, fleet.writes()) == (0, []), adopted.output
    assert without_ids(adopted.stdout) in without_ids(PAGE.with_name("moving.md").read_text())
    assert (fleet.salt.pki_dir / "minions" / minion_id).read_text() == key
    row, pillar = only(plan(fleet)), compile_pillar(fleet, minion_id)["ec2xacct"]
    assert (row["status"], row["ours"]) == ("as_configured", True)
    assert (pillar["instance_id"], pillar["profile"]) == (row["id"], "prod-web")
    assert upkeep.audit(fleet)["findings"] == []
    fleet.salt.profiles({"prod-web": profile | {"volumes": [data | {"size": 3}]}})
    apply(fleet)
    volume = disks_of(ec2, described(ec2))["/dev/sdf"]
    fleet.client().destroy(["web1"])
    assert (fleet.live(), fleet.salt.accepted_keys()) == ([], [])
    assert ec2.describe_volumes(VolumeIds=[volume["VolumeId"]])["Volumes"][0]["Size"] == 3
    assert upkeep.audit(fleet)["findings"] == []
