"""Systems Manager associations."""

import json
from typing import Any

from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.identity.account import Account


def association(
    account: Account, operation: str, instance_id: str, document: str
) -> list[dict[str, Any]]:
    reply = account.call("ssm", operation, InstanceId=instance_id, Name=document)
    del reply["ResponseMetadata"]
    return [{key: value} for key, value in json.loads(json.dumps(reply, default=str)).items()]


def associate_new(account: Account, instance_id: str, document: str, pace: waiting.Pace) -> None:
    waiting.ride_out(
        lambda: association(account, "CreateAssociation", instance_id, document),
        pace,
        # SSM does not know an instance until its agent has registered.
        lambda error: error.code == "InvalidInstanceId",
    )
