"""The functions on a provider. Each is named as the driver names it."""

import logging
import os
from typing import Any

import salt.utils.entrypoints

from saltext_ec2xacct import __version__
from saltext_ec2xacct import values
from saltext_ec2xacct.bridge.calls import Call
from saltext_ec2xacct.ec2 import catalogue
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2.query import Pair
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure

log = logging.getLogger(__name__)

DISTRIBUTION = "saltext-ec2xacct"


def _skipped(call: Call) -> bool:
    """``--list-images all`` and its kin pass over a disabled provider."""
    return call.kind is None and not call.context.provider.enabled


def avail_locations(call: Call) -> dict[str, Any]:
    call.is_function()
    return {} if _skipped(call) else catalogue.locations(call.home)


def avail_sizes(call: Call) -> dict[str, Any]:
    call.is_function()
    return {} if _skipped(call) else catalogue.sizes(call.home)


def avail_images(call: Call) -> dict[str, Any]:
    call.is_function("owner")
    if _skipped(call):
        return {}
    layers = (call.args, call.context.provider.settings, call.context.opts)
    owner = next((layer["owner"] for layer in layers if layer.get("owner")), "amazon")
    return catalogue.images(call.home, values.comma_words(owner, "owner"))


def show_image(call: Call) -> list[dict[str, Any]]:
    call.is_function("image")
    image_id = call.word("image")
    found = query.describe(call.home, "DescribeImages", "imagesSet", ImageIds=[image_id])
    return [item for item in found if item["imageId"] == image_id]


def register_image(call: Call) -> dict[str, Any]:
    plain = {
        "description": "Description",
        "root_device_name": "RootDeviceName",
        "virtualization_type": "VirtualizationType",
        "architecture": "Architecture",
    }
    call.is_function("ami_name", "block_device_mapping", "snapshot_id", "volume_type", *plain)
    mappings = call.structured("block_device_mapping") or {
        "DeviceName": call.word("root_device_name"),
        "Ebs.SnapshotId": call.word("snapshot_id"),
        "Ebs.VolumeType": call.args.get("volume_type") or "gp2",
    }
    stated = {name: call.args.get(key) for key, name in plain.items()}
    stated |= {"Name": call.word("ami_name"), "BlockDeviceMappings": mappings}
    params = model.fit(stated, model.shape_of("RegisterImage"), "register_image")
    return query.flat(query.call(call.home, "RegisterImage", **params))


def _key_pair_call(call: Call, operation: str, **params: Any) -> Pair:
    root = query.call(call.home, operation, KeyName=call.word("keyname"), **params)
    return query.pair(call.home, operation, [query.flat(root)])


def create_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    return _key_pair_call(call, "CreateKeyPair")


def import_keypair(call: Call) -> Pair:
    call.is_function("keyname", "file")
    material = call.file("file").removeprefix(b"\xef\xbb\xbf").strip()
    if b"PRIVATE KEY" in material:
        raise ConfigError("import_keypair: file holds a private key. Give the public one.")
    return _key_pair_call(call, "ImportKeyPair", PublicKeyMaterial=material)


def delete_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    return [], _key_pair_call(call, "DeleteKeyPair")[1]


def show_keypair(call: Call) -> Pair:
    call.is_function("keyname")
    name = call.word("keyname")
    found = query.describe(call.home, "DescribeKeyPairs", "keySet", KeyNames=[name])
    return query.pair(
        call.home, "DescribeKeyPairs", (one for one in found if one["keyName"] == name)
    )


def pricing(_call: Call) -> None:
    raise Failure(
        "update_pricing and show_pricing are withdrawn: they could not succeed in the stock "
        "driver. Use the AWS Price List API (aws pricing get-products)."
    )


def whoami(call: Call) -> dict[str, Any]:
    call.is_function()
    account = call.home
    account.check_guard()
    hops = [
        {"role_arn": hop.role_arn, "arn": account.arn(depth), "expiry": account.expiry(depth)}
        for depth, hop in enumerate(account.identity.hops, 1)
    ]
    source = {"kind": str(account.identity.source), "arn": account.arn(0)}
    result = {
        "driver": {"name": DISTRIBUTION, "version": __version__},
        "source": source | {"expiry": account.expiry(0)},
        "hops": hops,
        "arn": account.arn(),
        "account_id": account.known_id,
        "region": account.region,
        "expiry": account.expiry(len(hops)),
    }
    if rivals := rival_drivers():
        result["warning"] = rivalry(DISTRIBUTION, rivals)
        log.warning("%s", result["warning"])
    return result


def rival_drivers() -> list[str]:
    """Other installed extensions that ship a clouds/ec2.py."""
    found = []
    for entry_point in salt.utils.entrypoints.iter_entry_points("salt.loader"):
        try:
            folders = getattr(entry_point.load(), "__path__", ())
        except Exception as error:  # Another extension's import may raise anything.
            log.debug("Extension %s does not load: %s", entry_point.name, error)
            continue
        ships = any(os.path.isfile(os.path.join(one, "clouds", "ec2.py")) for one in folders)
        if ships and entry_point.value != "saltext_ec2xacct":
            found.append(getattr(entry_point.dist, "name", entry_point.name))
    return sorted(set(found))


def rivalry(loaded: str, others: list[str]) -> str:
    return (
        f"More than one extension ships an ec2 driver. Salt loaded {loaded}, and not "
        f"{', '.join(others)}. Its choice can change with any install, so uninstall all but one."
    )
