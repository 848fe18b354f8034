"""Changes an instance that exists, and its volumes, without a stop."""

from xml.etree.ElementTree import Element

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import unattached
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.rollback import Rollback
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.ec2.volumes import Volume
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.account import Account

#: For a new instance profile to appear, or an old association to end.
_PROFILE_LAG = waiting.Pace(30)


def metadata_options(account: Account, instance: Instance, options: query.Params) -> None:
    """Change these options. AWS documents a default for ``HttpTokens``, so it is always sent."""
    if tokens := instance.text("metadataOptions/httpTokens"):
        options = {"HttpTokens": tokens, **options}
    query.call(account, "ModifyInstanceMetadataOptions", InstanceId=instance.id, **options)


def change_volume(account: Account, volume_id: str, changes: query.Params) -> None:
    query.call(account, "ModifyVolume", VolumeId=volume_id, **changes)


def add_volume(
    account: Account, instance: Instance, volume: Volume, spec: Spec, token: str
) -> None:
    """Attach a volume. One that is made and not attached stays, for the next try to use."""
    wanted, earlier = unattached.remaining(account, instance, [volume])
    rollback = Rollback(account)
    try:
        volumes.create_and_attach(
            rollback,
            wanted,
            instance,
            instance.name,
            delete_with_instance=spec.delete_volumes,
            token=token,
            pace=spec.address_pace,
        )
    except Failure as error:
        doubts = rollback.resolve_doubts()
        if left := rollback.ids + doubts:
            raise Failure(f"{error} Made, and kept: {', '.join(left)}.") from error
        raise
    if earlier and spec.delete_volumes:
        volumes.delete_on_termination(account, instance.id, earlier, True)


def instance_profile(account: Account, instance: Instance, profile: query.Params) -> None:
    """Give an instance this profile, in place of any that it has."""
    association = _association(account, instance.id)
    if association is None:
        _associate(account, "AssociateIamInstanceProfile", profile, InstanceId=instance.id)
        return
    named = {"AssociationId": query.text(association, "associationId")}
    if instance.state == "running":
        _associate(account, "ReplaceIamInstanceProfileAssociation", profile, **named)
        return
    # EC2 replaces a profile only on a running instance.
    old = query.text(association, "iamInstanceProfile/arn")
    try:
        query.call(account, "DisassociateIamInstanceProfile", **named)
        _associate(account, "AssociateIamInstanceProfile", profile, InstanceId=instance.id)
    except Failure as error:
        try:
            if _association(account, instance.id) is None:
                _associate(
                    account, "AssociateIamInstanceProfile", {"Arn": old}, InstanceId=instance.id
                )
        except Failure as second:
            raise Failure(f"{error} It may now lack its profile {old}: {second}") from error
        raise


def _association(account: Account, instance_id: str) -> Element | None:
    items = query.paged(
        account,
        "DescribeIamInstanceProfileAssociations",
        "iamInstanceProfileAssociationSet",
        Filters=[query.exactly("instance-id", instance_id)],
    )
    current = (
        item
        for item in items
        if query.text(item, "instanceId") == instance_id
        and query.text(item, "state") in ("associating", "associated")
    )
    return next(current, None)


def _associate(account: Account, operation: str, profile: query.Params, **subject: str) -> None:
    def lagging(error: AwsError) -> bool:
        return error.code in ("InvalidParameterValue", "IncorrectState")

    waiting.ride_out(
        lambda: query.call(account, operation, IamInstanceProfile=profile, **subject),
        _PROFILE_LAG,
        lagging,
    )
