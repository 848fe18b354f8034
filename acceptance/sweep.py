"""Finds what has a run's tag, and removes it."""

import re
import time
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
from typing import NamedTuple

from botocore.client import BaseClient
from botocore.exceptions import BotoCoreError
from botocore.exceptions import ClientError

from acceptance.accounts import BUCKET_PREFIX
from acceptance.accounts import RUN_TAG
from acceptance.accounts import Account
from acceptance.accounts import Json
from acceptance.accounts import tags_of
from acceptance.expecting import PATIENCE
from acceptance.expecting import code_of
from acceptance.expecting import polls
from saltext_ec2xacct.ec2 import query

_DENIED = ("AccessDenied", "UnauthorizedOperation")


def _end_instance(ec2: BaseClient, instance: Json) -> None:
    if instance["State"]["Name"] == "shutting-down":
        return
    instance_id = instance["InstanceId"]
    try:
        ec2.terminate_instances(InstanceIds=[instance_id])
    except ClientError as error:
        if code_of(error) != "OperationNotPermitted":
            raise
        ec2.modify_instance_attribute(
            InstanceId=instance_id, DisableApiTermination={"Value": False}
        )


def _release_address(ec2: BaseClient, address: Json) -> None:
    # It comes free when its holder goes. A holder that stays is not the run's.
    if not address.get("AssociationId"):
        ec2.release_address(AllocationId=address["AllocationId"])


def _delete_routes(ec2: BaseClient, table: Json) -> None:
    for association in table.get("Associations", ()):
        if association.get("AssociationState", {}).get("State") != "disassociated":
            ec2.disassociate_route_table(AssociationId=association["RouteTableAssociationId"])
    ec2.delete_route_table(RouteTableId=table["RouteTableId"])


def _delete_gateway(ec2: BaseClient, gateway: Json) -> None:
    gateway_id = gateway["InternetGatewayId"]
    for attachment in gateway.get("Attachments", ()):
        ec2.detach_internet_gateway(InternetGatewayId=gateway_id, VpcId=attachment["VpcId"])
    ec2.delete_internet_gateway(InternetGatewayId=gateway_id)


def _delete_bucket(s3: BaseClient, bucket: Json) -> None:
    name = bucket["Name"]
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=name):
        for version in (*page.get("Versions", ()), *page.get("DeleteMarkers", ())):
            s3.delete_object(Bucket=name, Key=version["Key"], VersionId=version["VersionId"])
    s3.delete_bucket(Bucket=name)


class Kind(NamedTuple):
    #: As in ``describe_NAMEs`` and ``delete_NAME``.
    name: str
    path: str
    id_key: str
    #: For a kind that takes more than ``delete_NAME``.
    remover: Callable[[BaseClient, Json], None] | None = None

    @property
    def listing(self) -> str:
        return f"describe_{self.name}{'es' if self.name.endswith('s') else 's'}"


_BUCKET = Kind("bucket", "Buckets", "Name", _delete_bucket)
#: Each comes before what it depends on.
_KINDS = (
    _BUCKET,
    Kind("instance", "Reservations[].Instances", "InstanceId", _end_instance),
    Kind("launch_template", "LaunchTemplates", "LaunchTemplateId"),
    Kind("snapshot", "Snapshots", "SnapshotId"),
    Kind("volume", "Volumes", "VolumeId"),
    Kind("network_interface", "NetworkInterfaces", "NetworkInterfaceId"),
    Kind("address", "Addresses", "AllocationId", _release_address),
    Kind("security_group", "SecurityGroups", "GroupId"),
    Kind("route_table", "RouteTables", "RouteTableId", _delete_routes),
    Kind("subnet", "Subnets", "SubnetId"),
    Kind("internet_gateway", "InternetGateways", "InternetGatewayId", _delete_gateway),
    Kind("vpc", "Vpcs", "VpcId"),
)


class Resource(NamedTuple):
    account: Account
    kind: Kind
    item: Json

    @property
    def id(self) -> str:
        return self.item[self.kind.id_key]

    @property
    def run_id(self) -> str:
        return tags_of(self.item)[RUN_TAG]

    def remove(self) -> None:
        ec2, kind = self.account.ec2, self.kind
        if kind.remover:
            kind.remover(self.account.s3 if kind is _BUCKET else ec2, self.item)
        else:
            getattr(ec2, f"delete_{kind.name}")(**{kind.id_key: self.id})


def _buckets(account: Account) -> list[Json]:
    """List the runs' buckets, each with the tag that its name stands for."""
    try:
        listed = account.s3.list_buckets(Prefix=BUCKET_PREFIX, BucketRegion=account.region)
    except ClientError as error:
        if code_of(error) in _DENIED:  # The checks make none with such a role.
            return []
        raise
    ours = re.compile(f"{BUCKET_PREFIX}([0-9a-f]{{8}})-{account.id}")
    names = filter(None, (ours.fullmatch(bucket["Name"]) for bucket in listed["Buckets"]))
    return [{"Name": name[0], "Tags": [{"Key": RUN_TAG, "Value": name[1]}]} for name in names]


def _listed(account: Account, kind: Kind) -> list[Resource]:
    if kind is _BUCKET:
        return [Resource(account, kind, bucket) for bucket in _buckets(account)]
    items = account.describe(kind.listing, kind.path, Filters=[query.exactly("tag-key", RUN_TAG)])
    # The tag is read again, so that a filter that AWS ignored could do no harm.
    return [
        Resource(account, kind, item)
        for item in items
        if RUN_TAG in tags_of(item) and not _is_gone(item)
    ]


def _is_gone(item: Json) -> bool:
    state = item.get("State")
    name = state["Name"] if isinstance(state, dict) else state
    return name in ("deleted", "deleting", "terminated")


def find(accounts: Sequence[Account]) -> list[Resource]:
    """List what any run has left."""
    return [found for account in accounts for kind in _KINDS for found in _listed(account, kind)]


def remove(accounts: Sequence[Account], run_ids: Collection[str], lag: float) -> dict[str, str]:
    """Remove all that these runs made, and give whatever is left with the reason.

    What was made a moment ago may not be listed yet, so nothing must show for ``lag`` seconds.
    """
    last_seen = time.monotonic()
    for _ in polls(PATIENCE + lag):
        left = _try_each(accounts, run_ids)
        if not all(code in _DENIED for code in left.values()):
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen >= lag:
            break
    return left


def _try_each(accounts: Sequence[Account], run_ids: Collection[str]) -> dict[str, str]:
    left = {}
    for account in accounts:
        for kind in _KINDS:
            try:
                found = [one for one in _listed(account, kind) if one.run_id in run_ids]
            except (BotoCoreError, ClientError) as error:
                left[f"any {kind.name} in the {account.alias} account"] = code_of(error)
                continue
            for resource in found:
                left[f"{resource.id} in the {account.alias} account"] = _try(resource)
    return left


def _try(resource: Resource) -> str:
    """Ask for a removal, and give the reason to report if the resource is still there later."""
    try:
        resource.remove()
    except (BotoCoreError, ClientError) as error:
        return code_of(error)
    return "still listed"
