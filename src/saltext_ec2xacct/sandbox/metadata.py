"""The instance metadata service of the machine that Salt runs on. It speaks only IMDSv2."""

import secrets
import time

from saltext_ec2xacct.sandbox import sts
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World

_INSTANCE_ID = "i-0123456789abcdef0"
_ROLES = "/latest/meta-data/iam/security-credentials"


def is_for_us(request: Request) -> bool:
    return request.path.startswith("/latest/") and "authorization" not in request.headers


def answer(request: Request, world: World) -> Reply:
    path = request.path.rstrip("/")
    if request.method == "PUT" and path == "/latest/api/token":
        token = secrets.token_hex(16)
        world.metadata_tokens.add(token)
        return _text(token)
    if request.headers.get("x-aws-ec2-metadata-token") not in world.metadata_tokens:
        return _text("Unauthorized", 401)
    if path == "/latest/dynamic/instance-identity/document":
        return Reply.of_json({"instanceId": _INSTANCE_ID, "region": "us-east-1"})
    if path == "/latest/meta-data/instance-id":
        return _text(_INSTANCE_ID)
    if world.instance_role:
        name = world.instance_role.rpartition("/")[2]
        if path == _ROLES:
            return _text(name)
        if path == f"{_ROLES}/{name}":
            return _credentials(world, world.instance_role)
    return _text("Not Found", 404)


def _credentials(world: World, role_arn: str) -> Reply:
    session = world.instance_session
    if not session or session.role_arn != role_arn or (session.expires or 0) <= time.time():
        role = world.roles[role_arn]
        session = world.open_session(role, _INSTANCE_ID, 6 * 3600, chains=False)
        world.instance_session = session
    return Reply.of_json(
        {
            "Code": "Success",
            "Type": "AWS-HMAC",
            "AccessKeyId": session.keys.id,
            "SecretAccessKey": session.keys.key,
            "Token": session.keys.token,
            "Expiration": sts.timestamp(session.expires),
        }
    )


def _text(text: str, status: int = 200) -> Reply:
    return Reply(text.encode(), status, {"Content-Type": "text/plain"})
