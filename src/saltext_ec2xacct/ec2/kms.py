"""The KMS keys of encrypted volumes."""

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.account import Account

#: All that the rehearsed grant would allow, so that a policy can allow the rehearsal and no more.
REHEARSED_OPERATIONS = ["DescribeKey"]


def is_alias(key: str) -> bool:
    return "alias/" in key


def same(key: str, arn: str) -> bool:
    """Tell whether a key's id or ARN names the key that has this ARN."""
    return key == arn if key.startswith("arn:") else arn.endswith(f"/{key.removeprefix('key/')}")


def describe(account: Account, key: str) -> dict[str, str]:
    return dict(account.call("kms", "DescribeKey", KeyId=key)["KeyMetadata"])


def require_startable(account: Account, instance: Instance) -> None:
    """Refuse to stop an instance whose volumes' keys the role could not give back to EC2.

    A dry run of the start does not ask KMS. The real one is accepted, and the host stops again.
    """
    filters = [query.exactly("attachment.instance-id", instance.id)]
    keys = {
        query.text(item, "kmsKeyId")
        for item in query.paged(account, "DescribeVolumes", "volumeSet", Filters=filters)
    }
    for key in sorted(keys - {""}):
        try:
            _rehearse_grant(account, key)
        except Failure as error:
            advice = "Or stop it, apply, and start it as someone who may use the key."
            if isinstance(error, AwsError) and error.denied:
                advice = (
                    f"`salt-run ec2xacct.policy also=apply kms_keys={key}` prints what the role "
                    f"needs, which a key of another account must allow too. {advice}"
                )
            raise Failure(
                f"{instance.id} was not stopped, since it might not start again with its KMS key "
                f"{key}. {error} {advice}"
            ) from error


def _rehearse_grant(account: Account, key: str) -> None:
    metadata = describe(account, key)
    if metadata["KeyManager"] == "AWS":  # Its policy lets the whole account use it through EC2.
        return
    if metadata["KeyState"] != "Enabled":
        raise Failure(f"The key is {metadata['KeyState']}.")
    grant = {"GranteePrincipal": account.arn(), "Operations": REHEARSED_OPERATIONS}
    try:
        account.call("kms", "CreateGrant", KeyId=key, DryRun=True, **grant)
    except AwsError as error:
        if error.code != "DryRunOperationException":
            raise
