"""Runs a shell command on one instance, through Systems Manager."""

import math
from dataclasses import dataclass

from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.account import Account

DOCUMENT = "AWS-RunShellScript"

_UNFINISHED = ("Pending", "InProgress", "Delayed", "Cancelling")
#: The document's own default and its greatest, in seconds.
_USUAL_RUN, _LONGEST_RUN = 3600, 172800
_SHORTEST_DELIVERY = 30


@dataclass(frozen=True)
class Invocation:
    #: In SSM's words, such as ``Delayed``, ``Failed`` or ``Undeliverable``.
    status: str
    ended: bool
    stdout: str
    stderr: str


def send(account: Account, instance_id: str, command: str, timeout: float) -> str | None:
    """Send the command and return its id, or None if the instance's agent has not registered.

    It may run past ``timeout``: half an install is worse than a late one. SSM adds the time to
    run to the time to deliver, and takes no client token, so the command must be safe to start
    late and to run twice.
    """
    seconds = min(math.ceil(timeout), _LONGEST_RUN)
    try:
        reply = account.call(
            "ssm",
            "SendCommand",
            InstanceIds=[instance_id],
            DocumentName=DOCUMENT,
            Comment="saltext-ec2xacct: deploy a Salt minion",
            TimeoutSeconds=max(seconds, _SHORTEST_DELIVERY),
            Parameters={"commands": [command], "executionTimeout": [str(max(seconds, _USUAL_RUN))]},
        )
    except AwsError as error:
        if error.code == "InvalidInstanceId":
            return None
        raise
    return str(reply["Command"]["CommandId"])


def cancel(account: Account, instance_id: str, command_id: str) -> None:
    """Ask SSM not to deliver a command, which it does not promise."""
    account.call("ssm", "CancelCommand", CommandId=command_id, InstanceIds=[instance_id])


def invocation(account: Account, instance_id: str, command_id: str) -> Invocation | None:
    """Return how the command stands on that instance, or None if SSM does not list it yet."""
    try:
        reply = account.call(
            "ssm", "GetCommandInvocation", CommandId=command_id, InstanceId=instance_id
        )
    except AwsError as error:
        if error.code == "InvocationDoesNotExist":
            return None
        raise
    if (reply.get("CommandId"), reply.get("InstanceId")) != (command_id, instance_id):
        raise AwsError(
            f"The reply to ssm:GetCommandInvocation in {account} is not about {instance_id}.",
            "BadReply",
            uncertain=True,
        )
    return Invocation(
        status=reply.get("StatusDetails") or reply["Status"],
        ended=reply["Status"] not in _UNFINISHED,
        stdout=reply.get("StandardOutputContent", ""),
        stderr=reply.get("StandardErrorContent", ""),
    )
