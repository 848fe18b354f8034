"""Writes IAM documents, and the CloudFormation template that holds them."""

import collections
import copy
import json
from collections.abc import Collection
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct.ec2 import kms
from saltext_ec2xacct.identity.settings import Hop
from saltext_ec2xacct.master.bucket import HOLDS
from saltext_ec2xacct.master.bucket import RECORDS
from saltext_ec2xacct.master.bucket import Bucket
from saltext_ec2xacct.onboarding.permissions import Needs

Json = dict[str, Any]

#: Stands where the secret goes. It is no valid external id, so left in place it admits nobody.
EXTERNAL_ID = "<external_id>"
#: A managed policy holds 6,144 characters, which is about a hundred ARNs.
MOST_ARNS = 50
_KMS_ACTIONS = (
    "kms:CreateGrant",
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncrypt*",
)
#: What IAM checks beside a document. A ``managed-instance`` is a server outside EC2.
_SSM_TARGETS = {
    "ssm:CreateAssociation": (
        "ec2:*:*:instance/*",
        "ssm:*:*:managed-instance/*",
        "ssm:*:*:association/*",
    ),
    "ssm:SendCommand": ("ec2:*:*:instance/*",),
}


@dataclass(frozen=True, order=True)
class Trust:
    """One way in to the role."""

    #: The ARN of a user or role, or that of a role's session, as STS gives it.
    caller: str
    actions: tuple[str, ...]
    external_id: bool


def document(statements: Iterable[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def oversize(title: str, policy: Json, *, trust: bool = False) -> str | None:
    """Give a warning if IAM would refuse the document for its size. Space does not count."""
    size, most = len(json.dumps(policy, separators=(",", ":"))), 2048 if trust else 6144
    if size <= most:
        return None
    kind = "a trust policy, unless its quota is raised" if trust else "a managed policy"
    return (
        f"{title} has {size} characters, and IAM allows {most} in {kind}. Print it in parts with "
        "provider=, or give the roles one name and one caller."
    )


def allow(actions: Iterable[str], resources: Iterable[str] = ("*",), **condition: Json) -> Json:
    statement = {"Effect": "Allow", "Action": sorted(actions), "Resource": sorted(resources)}
    return statement | ({"Condition": condition} if condition else {})


def permissions(needs: Needs, partition: str) -> list[Json]:
    found = [allow(needs.actions)] if needs.actions else []
    if needs.passed_roles:
        roles = (f"arn:{partition}:iam::*:role/{role}" for role in needs.passed_roles)
        found.append(allow(["iam:PassRole"], roles, StringLike={"iam:PassedToService": "ec2.*"}))
    if needs.kms_keys:
        keys = {_key_arn(key, partition) for key in needs.kms_keys}
        found.append(allow(_KMS_ACTIONS, keys, StringLike={"kms:ViaService": "ec2.*"}))
        if needs.resizes:  # A dry run does not come by way of EC2, so it needs its own statement.
            limit = {"ForAllValues:StringEquals": {"kms:GrantOperations": kms.REHEARSED_OPERATIONS}}
            found.append(allow(["kms:CreateGrant"], keys, **limit))
    for action, names in _by_action(needs.parameters):
        found.append(allow([action], {_ssm_arn("parameter", name, partition) for name in names}))
    for action, names in _by_action(needs.documents):
        others = {f"arn:{partition}:{resource}" for resource in _SSM_TARGETS[action]}
        arns = {_ssm_arn("document", name, partition) for name in names}
        found.append(allow([action], arns | others))
    if needs.spot:  # An account's first spot request creates this role, in the caller's name.
        service = {"iam:AWSServiceName": "spot.amazonaws.com"}
        found.append(allow(["iam:CreateServiceLinkedRole"], StringEquals=service))
    return found


def for_records(bucket: Bucket, partition: str, read_only: bool) -> Json:
    """Give the access to the store, apart from the rest: its holder can enrol minions."""
    arn = f"arn:{partition}:s3:::{bucket.name}"
    folders = [RECORDS] if read_only else [HOLDS, RECORDS]
    keys = sorted(f"{bucket.prefix}{folder}*" for folder in folders)
    actions = ["s3:GetObject", *(() if read_only else ("s3:DeleteObject", "s3:PutObject"))]
    return document(
        [
            allow(actions, (f"{arn}/{k}" for k in keys)),
            allow(["s3:ListBucket"], [arn], StringLike={"s3:prefix": keys}),
            allow(["s3:GetBucketVersioning"], [arn]),
        ]
    )


def _by_action(pairs: Collection[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    actions = sorted({action for action, _ in pairs})
    return [(wanted, [name for action, name in pairs if action == wanted]) for wanted in actions]


def _ssm_arn(kind: str, name: str, partition: str) -> str:
    """Give a parameter's or document's ARN. AWS's own have no account, which ``*`` matches too."""
    return name if name.startswith("arn:") else f"arn:{partition}:ssm:*:*:{kind}/{name.lstrip('/')}"


def _key_arn(key: str, partition: str) -> str:
    if kms.is_alias(key):  # An alias cannot stand for its key in a policy's Resource.
        return f"arn:{partition}:kms:*:*:key/*"
    key_id = key.removeprefix("key/")
    return key if key.startswith("arn:") else f"arn:{partition}:kms:*:*:key/{key_id}"


def sts_actions(hops: Collection[Hop], pod_identity: bool) -> tuple[str, ...]:
    """List what the last hop takes. A source identity, and a pod's tags, pass down a chain."""
    wanted = {
        "sts:AssumeRole": True,
        "sts:SetSourceIdentity": any(hop.source_identity for hop in hops),
        "sts:TagSession": pod_identity or bool([*hops][-1].tags),
    }
    return tuple(action for action in wanted if wanted[action])


def in_any_account(role_arn: str) -> str:
    parts = role_arn.split(":", 5)
    return ":".join([*parts[:4], "*", parts[5]])


def assuming(targets: Iterable[tuple[str, tuple[str, ...]]]) -> list[Json]:
    """Allow assuming roles, given each one's ARN and the actions that it takes."""
    by_actions = collections.defaultdict(set)
    for arn, actions in targets:
        by_actions[actions].add(arn)
    found = []
    for actions, arns in sorted(by_actions.items()):
        many = len(arns) > MOST_ARNS
        kept = {in_any_account(arn) if many or in_any_account(arn) in arns else arn for arn in arns}
        found.append(allow(actions, kept))
    return found


def trust_policy(trusts: Iterable[Trust]) -> Json:
    return document(statement for trust in sorted(set(trusts)) for statement in _trusting(trust))


def _trusting(trust: Trust) -> list[Json]:
    _, partition, _, _, account_id, resource = trust.caller.split(":", 5)
    principal, condition = trust.caller, {}
    if resource.startswith("assumed-role/"):
        # A session's ARN leaves out its role's path, which a principal would have to state.
        prefix, name = f"arn:{partition}:iam::{account_id}", resource.split("/")[1]
        principal = f"{prefix}:root"
        roles = [f"{prefix}:role/{name}", f"{prefix}:role/*/{name}"]
        condition = {"ArnLike": {"aws:PrincipalArn": roles}}

    def statement(actions: Iterable[str], condition: Json) -> Json:
        found = {"Effect": "Allow", "Principal": {"AWS": principal}, "Action": list(actions)}
        return found | ({"Condition": condition} if condition else {})

    if not trust.external_id:
        return [statement(trust.actions, condition)]
    # The external id is a condition key of AssumeRole alone.
    assume, *others = trust.actions
    asked = statement([assume], condition | {"StringEquals": {"sts:ExternalId": EXTERNAL_ID}})
    return [asked, statement(others, condition)] if others else [asked]


def template(role: str, trust: Json, permitted: Json, longest_session: int) -> Json:
    path, _, name = role.rpartition("/")
    parameters: Json = {"RoleName": {"Type": "String", "Default": name}}
    trust = copy.deepcopy(trust)
    for statement in trust["Statement"]:
        asked = statement.get("Condition", {}).get("StringEquals", {})
        if "sts:ExternalId" in asked:
            asked["sts:ExternalId"] = {"Ref": "ExternalId"}
            parameters["ExternalId"] = {"Type": "String", "NoEcho": True, "MinLength": 2}
    properties = {
        "RoleName": {"Ref": "RoleName"},
        "Path": f"/{path}/" if path else "/",
        "MaxSessionDuration": max(3600, longest_session),
        "AssumeRolePolicyDocument": trust,
        "Policies": [{"PolicyName": "salt-cloud", "PolicyDocument": permitted}],
    }
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "The role that salt-cloud assumes in this account",
        "Parameters": parameters,
        "Resources": {"Role": {"Type": "AWS::IAM::Role", "Properties": properties}},
        "Outputs": {"RoleArn": {"Value": {"Fn::GetAtt": ["Role", "Arn"]}}},
    }
