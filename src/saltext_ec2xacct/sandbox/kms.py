"""KMS, as far as encrypted volumes depend on it."""

from typing import Any

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World


def key(account: str, region: str, reference: str) -> Any:
    """Find a key by its id or an alias, or the ARN of either. One that is not there is None."""
    store = backend.store("kms", account, region)
    name = reference.split(":", 5)[-1].removeprefix("key/")
    for found in store.keys.values():
        if "alias/aws/ebs" in found.aliases:  # moto calls every key the customer's.
            found.key_manager = "AWS"
        if name == found.id or name in found.aliases:
            return found
    return None


def answer(request: Request, world: World) -> Reply | None:
    """Describe a key by any of its names, and answer a dry run, which moto would carry out."""
    if request.action not in ("DescribeKey", "CreateGrant"):
        return None
    found = key(request.account, request.region, request.params.get("KeyId", ""))
    if found is None:
        raise Refusal("NotFoundException", "The key does not exist.")
    if request.action == "DescribeKey":
        metadata = {"KeyId": found.id, "Arn": found.arn, "KeyManager": found.key_manager}
        return Reply.of_json({"KeyMetadata": metadata | {"KeyState": found.key_state}})
    if found.key_state != "Enabled":
        raise Refusal("DisabledException", f"{found.arn} is disabled.")
    if request.params.get("DryRun"):
        raise Refusal("DryRunOperationException", "The request would have succeeded.")
    return None
