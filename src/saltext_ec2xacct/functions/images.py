"""The functions on images. Each is named as the driver names it."""

from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.functions.calls import Call


def show_image(call: Call) -> list[query.Item]:
    call.is_function("image")
    image_id = call.word("image")
    found = query.describe(call.home, "DescribeImages", "imagesSet", ImageIds=[image_id])
    return [item for item in found if item["imageId"] == image_id]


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
