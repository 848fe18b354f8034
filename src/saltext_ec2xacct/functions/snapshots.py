"""The functions on snapshots. Each is named as the driver names it."""

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2.query import Pair
from saltext_ec2xacct.functions.calls import Call


def create_snapshot(call: Call) -> query.Item:
    call.is_function("volume_id", "description")
    params = {"VolumeId": call.word("volume_id"), **_description(call)}
    return query.flat(query.call(call.home, "CreateSnapshot", **params))


def _description(call: Call) -> query.Params:
    return values.without_unset({"Description": call.optional("description", values.text)})


def delete_snapshot(call: Call) -> Pair:
    call.is_function("snapshot_id")
    query.call(call.home, "DeleteSnapshot", SnapshotId=call.word("snapshot_id"))
    return query.pair(call.home, "DeleteSnapshot")


def copy_snapshot(call: Call) -> Pair:
    call.is_function("source_region", "source_snapshot_id", "description")
    root = query.call(
        call.home,
        "CopySnapshot",
        SourceRegion=values.region(call.word("source_region"), "copy_snapshot: source_region"),
        SourceSnapshotId=call.word("source_snapshot_id"),
        **_description(call),
    )
    return query.pair(call.home, "CopySnapshot", [query.flat(root)])


def describe_snapshots(call: Call) -> Pair:
    names = {
        "snapshot_id": "SnapshotIds",
        "snapshot_ids": "SnapshotIds",
        "owner": "OwnerIds",
        "restorable_by": "RestorableByUserIds",
    }
    call.is_function(*names)
    params: query.Params = {
        name: found
        for key, name in names.items()
        if (found := call.optional(key, values.comma_words))
    }
    ids = params.get("SnapshotIds")
    params |= {} if ids else {"MaxResults": 1000}
    listed = query.describe(call.home, "DescribeSnapshots", "snapshotSet", **params)
    asked_for = (item for item in listed if not ids or item["snapshotId"] in ids)
    return query.pair(call.home, "DescribeSnapshots", asked_for)
