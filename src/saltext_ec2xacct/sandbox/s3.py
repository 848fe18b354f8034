"""S3, whose objects and conditional writes are moto's. This adds who owns a bucket."""

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.wire import request_id
from saltext_ec2xacct.sandbox.world import World

THROTTLED = Refusal("SlowDown", "Please reduce your request rate.", 503)
#: S3's code for two conditional writes that meet. Here requests take turns, so only a fault has it.
RACE = "ConditionalRequestConflict"


def action_of(request: Request) -> str:
    """Work out the IAM action of a call, which names none."""
    bucket, _, key = request.path.strip("/").partition("/")
    verb = {"PUT": "Put", "POST": "Put", "DELETE": "Delete"}.get(request.method, "Get")
    if key:
        return f"{verb}Object"
    if not bucket:
        return "ListAllMyBuckets"
    if "versions" in request.params:
        return "ListBucketVersions"
    if "versioning" in request.params:
        return f"{verb}BucketVersioning"
    return {"Get": "ListBucket", "Put": "CreateBucket"}.get(verb, "DeleteBucket")


def answer(request: Request, world: World) -> Reply:
    name, expected = request.path.split("/")[1], request.headers.get("x-amz-expected-bucket-owner")
    if expected:
        if world.habits.invent_missing and name not in _owners():
            backend.store("s3", expected, request.caller.partition).create_bucket(
                name, request.region
            )
        if _owners().get(name, (None, expected))[1] != expected:
            raise Refusal("AccessDenied", "Access Denied", 403)
    reply = backend.forward(request)
    reply.headers["x-amz-request-id"] = request_id()
    return reply


def _owners() -> dict[str, tuple[str, str]]:
    """Give the partition and the account of each bucket."""
    from moto.s3.models import s3_backends

    return dict(s3_backends.bucket_accounts)
