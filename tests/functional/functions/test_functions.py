"""The functions on a provider: catalogues, volumes, snapshots, key pairs and images."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from salt.exceptions import SaltCloudSystemExit

from tests.support import driver
from tests.support.driver import ZONE
from tests.support.driver import function
from tests.support.fleet import DEV
from tests.support.fleet import PROD


@pytest.fixture
def prod(fleet):
    """Checks afterwards that every call was made as prod's role."""
    yield fleet
    assert driver.callers(fleet) == {(PROD, "salt")}


def test_locations(prod):
    found = prod.client().list_locations("prod")["prod"]["ec2"]

    assert found["eu-west-1"] == {"name": "eu-west-1", "endpoint": "ec2.eu-west-1.amazonaws.com"}


def test_images_are_amazons_unless_an_owner_is_named(prod):
    own, theirs = prod.aws.add_image("own", PROD), prod.aws.add_image("theirs", DEV, public=True)

    assert list(prod.client().list_images("prod")["prod"]["ec2"]) == [prod.aws.image]
    prod.salt.configure("cloud", owner=int(DEV))
    assert list(function(prod, "avail_images")) == [theirs]
    prod.provider("prod", owner="self")
    assert list(function(prod, "avail_images")) == [own]
    assert set(function(prod, "avail_images", owner=f"self,{DEV}")) == {own, theirs}


def test_sizes_are_asked_of_ec2(prod):
    found = prod.cloud("--list-sizes", "prod").json["prod"]["ec2"]

    nano = {"id": "t3.nano", "cores": "2", "disk": "EBS", "ram": "512 MiB"}
    assert found["General Purpose"]["t3.nano"] == nano
    assert found["High I/O"]["i3.large"]["disk"] == "475 GB"
    assert found["High Memory"]["x2idn.16xlarge"]["ram"] == "1024 GiB"
    assert "inf2.xlarge" in found["Accelerated Computing"]


def test_a_catalogue_of_all_providers_reports_the_one_that_fails(fleet):
    fleet.provider("stage", enabled=False)
    fleet.aws.fail("DescribeRegions", account=DEV)

    result = fleet.cloud("--list-locations", "all", exits=1)

    assert "ec2:DescribeRegions" in result.stderr and "'dev'" in result.stderr
    assert "eu-west-1" in result.json["prod"]["ec2"]
    assert fleet.accounts_called() == {DEV, PROD}


def test_the_listings_run_against_one_provider(prod):
    instance_id = prod.aws.add_instance(PROD, "web1")
    prod.salt.configure("cloud", **{"query.selection": ["size"]})

    full = function(prod, "list_nodes_full")["web1"]
    summary = ("id", "name", "image", "size", "state", "private_ips", "public_ips")
    assert function(prod, "list_nodes") == {"web1": {key: full[key] for key in summary}}
    assert function(prod, "list_nodes_min") == {"web1": {"id": instance_id, "state": "running"}}
    assert function(prod, "list_nodes_select") == {"web1": {"size": "t3.micro"}}


def test_a_volume_is_made_listed_and_deleted(prod):
    prod.provider("prod", default_tags={"owner": "ops"})
    other = driver.add_volume(prod)

    made = function(prod, "create_volume", zone=ZONE, encrypted="true", tags="{cost: 42}")
    volume_id = made["volumeId"]
    assert (made["size"], made["encrypted"]) == ("10", "true")
    tag = {"resourceId": volume_id, "resourceType": "volume", "key": "cost", "value": "42"}
    assert tag in made["tags"]
    assert driver.tags(driver.volumes(prod)[volume_id]) == {"owner": "ops", "cost": "42"}

    items, url = function(prod, "describe_volumes")
    assert {item["volumeId"] for item in items} == {other, volume_id}
    assert url.endswith("?Action=DescribeVolumes")
    assert function(prod, "show_volume", volume_id=other)[0][0]["size"] == "5"
    function(prod, "delete_volume", volume_id=volume_id)
    assert list(driver.volumes(prod)) == [other]


def test_a_snapshot_is_made_copied_to_another_region_and_deleted(prod):
    volume_id = driver.add_volume(prod)

    made = function(prod, "create_snapshot", volume_id=volume_id, description="née")
    assert (made["volumeId"], made["description"]) == (volume_id, "née")
    source = {"source_region": "us-east-1", "source_snapshot_id": made["snapshotId"]}
    (copy,), _ = function(prod, "copy_snapshot", location="eu-west-1", **source)
    function(prod, "delete_snapshot", snapshot_id=made["snapshotId"])

    presigned = prod.aws.calls("CopySnapshot")[0].params["PresignedUrl"]
    assert "%2Fus-east-1%2Fec2%2F" in presigned and "X-Amz-Security-Token" in presigned
    assert function(prod, "describe_snapshots", owner="self")[0] == []
    ids = {"snapshot_ids": copy["snapshotId"]}
    (found,), _ = function(prod, "describe_snapshots", location="eu-west-1", **ids)
    assert found["snapshotId"] == copy["snapshotId"]


def test_key_pairs(prod, tmp_path):
    public = ed25519.Ed25519PrivateKey.generate().public_key()
    text = public.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    (tmp_path / "key.pub").write_bytes(b"\xef\xbb\xbf" + text + b"\r\n")

    (made,), _ = function(prod, "create_keypair", keyname="made")
    function(prod, "import_keypair", keyname="brought", file=str(tmp_path / "key.pub"))
    (shown,), _ = function(prod, "show_keypair", keyname="made")
    assert shown["keyFingerprint"] == made["keyFingerprint"]
    assert function(prod, "delete_keypair", keyname="made")[0] == []

    (left,) = prod.aws.client("ec2", PROD).describe_key_pairs(IncludePublicKey=True)["KeyPairs"]
    assert (left["KeyName"], left["PublicKey"]) == ("brought", text.decode())


@pytest.mark.parametrize(
    "source",
    [
        {"snapshot_id": "snap-01234567"},
        {
            "block_device_mapping": "{DeviceName: /dev/xvda, "
            "Ebs: {SnapshotId: snap-01234567, VolumeType: gp2}}"
        },
    ],
    ids=["snapshot", "mapping"],
)
def test_an_image_is_registered_and_shown(prod, source):
    stated = {"ami_name": "2025", "root_device_name": "/dev/xvda", "architecture": "arm64"}

    made = function(prod, "register_image", **stated, **source)

    sent = {"Architecture": "arm64", "BlockDeviceMapping.1.DeviceName": "/dev/xvda"}
    sent["BlockDeviceMapping.1.Ebs.SnapshotId"] = "snap-01234567"
    sent["BlockDeviceMapping.1.Ebs.VolumeType"] = "gp2"
    assert sent.items() <= prod.aws.calls("RegisterImage")[0].params.items()
    (shown,) = function(prod, "show_image", image=made["imageId"])
    assert (shown["name"], shown["imageOwnerId"]) == ("2025", PROD)


def test_pricing_is_withdrawn_with_a_message(fleet):
    result = fleet.cloud("-f", "show_pricing", "prod", "profile=prod-web", exits=1)
    assert "withdrawn" in result.output
    with pytest.raises(SaltCloudSystemExit, match="withdrawn"):
        function(fleet, "update_pricing")
    assert fleet.aws.calls() == []


def test_bad_arguments_are_explained_before_any_call(fleet, tmp_path):
    (tmp_path / "secret.pem").write_text("-----BEGIN RSA PRIVATE KEY-----")
    cases = [
        ("create_volume", {}, "needs zone="),
        ("create_volume", {"zone": ZONE, "size": "big"}, "size must be"),
        ("create_volume", {"zone": ZONE, "type": "io2"}, "needs iops"),
        ("create_volume", {"zone": ZONE, "kmskeyid": "k"}, "needs encrypted"),
        ("create_volume", {"zone": ZONE, "encrypt": "true"}, "Write encrypted"),
        ("create_volume", {"zone": ZONE, "tags": "team"}, "tags must be a mapping"),
        ("delete_volume", {}, "needs volume_id="),
        ("create_snapshot", {}, "needs volume_id="),
        ("delete_snapshot", {"snapshot_id": " "}, "needs snapshot_id="),
        ("copy_snapshot", {"source_region": ZONE, "source_snapshot_id": "s"}, "is a zone"),
        ("delete_keypair", {}, "needs keyname="),
        ("import_keypair", {"keyname": "k", "file": str(tmp_path)}, "cannot read"),
        ("import_keypair", {"keyname": "k", "file": str(tmp_path / "secret.pem")}, "private key"),
        ("register_image", {"ami_name": "a"}, "needs root_device_name="),
        ("show_image", {}, "needs image="),
        ("create", {}, "Use -p or -m"),
    ]
    for fun, kwargs, said in cases:
        with pytest.raises(SaltCloudSystemExit, match=said):
            function(fleet, fun, **kwargs)

    assert fleet.accounts_called() == set()


def test_an_argument_that_means_nothing_is_warned_of(prod, caplog):
    volume_id = driver.add_volume(prod)

    (found,), _ = function(prod, "describe_volumes", name="data")

    assert found["volumeId"] == volume_id
    assert "describe_volumes ignores the argument 'name'" in caplog.text


def test_a_function_refuses_to_run_as_an_action(fleet):
    fleet.aws.add_instance(PROD, "web1")

    for fun in ("list_nodes", "delete_keypair"):
        with pytest.raises(SaltCloudSystemExit, match=f"Run it as -f {fun} PROVIDER"):
            driver.action(fleet, fun, keyname="k")

    assert fleet.writes() == []
