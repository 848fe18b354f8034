"""The functions on what a region offers. Each is named as the driver names it."""

from saltext_ec2xacct.ec2 import catalogue
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.functions.calls import Call
from saltext_ec2xacct.settings import table


def _skipped(call: Call) -> bool:
    """Tell whether to pass over a disabled provider, as ``--list-images all`` does."""
    return call.kind is None and not call.provider.enabled


def avail_locations(call: Call) -> query.Item:
    call.is_function()
    return {} if _skipped(call) else catalogue.locations(call.home)


def avail_sizes(call: Call) -> query.Item:
    call.is_function()
    return {} if _skipped(call) else catalogue.sizes(call.home)


def avail_images(call: Call) -> query.Item:
    call.is_function("owner")
    if _skipped(call):
        return {}
    layers = (call.args, call.provider.settings, call.master.config.opts)
    owner = next((layer["owner"] for layer in layers if layer.get("owner")), None)
    return catalogue.images(call.home, table.SETTINGS["owner"].read(owner, "owner"))


def pricing(_call: Call) -> None:
    raise Failure(
        "update_pricing and show_pricing are withdrawn: they could not succeed in the stock "
        "driver. Use the AWS Price List API (aws pricing get-products)."
    )


def show_image(call: Call) -> list[query.Item]:
    call.is_function("image")
    item = query.find(call.home, "image", call.word("image"))
    return [] if item is None else [query.to_dict(item)]


def register_image(call: Call) -> query.Item:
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
    given = {name: call.args.get(key) for key, name in plain.items()}
    given |= {"Name": call.word("ami_name"), "BlockDeviceMappings": mappings}
    params = model.fit(given, model.shape_of("RegisterImage"), "register_image")
    return query.flat(query.call(call.home, "RegisterImage", **params))
