"""What the record store believes about S3. The checks share one bucket."""

import concurrent.futures
import email.utils
import functools
import time

from botocore.client import BaseClient

from acceptance.accounts import BUCKET_PREFIX
from acceptance.accounts import Json
from acceptance.expecting import ACCEPTED
from acceptance.expecting import Skipped
from acceptance.expecting import eventually
from acceptance.expecting import expect
from acceptance.expecting import refusal
from acceptance.specimens import Specimens
from saltext_ec2xacct.master.bucket import Bucket
from saltext_ec2xacct.onboarding import policies

_UNMET = "PreconditionFailed"


@functools.cache
def _bucket(made: Specimens) -> str:
    """Make the bucket, with versions as the manual advises, and give its name."""
    account = made.site.account
    name = f"{BUCKET_PREFIX}{made.site.run_id}-{account.id}"
    if refusal(account.s3.list_buckets, Prefix=name)[0] == "AccessDenied":
        raise Skipped("The first role may not list buckets, so a sweep would not find one.")
    place = {"CreateBucketConfiguration": {"LocationConstraint": account.region}}
    code, _ = refusal(
        account.s3.create_bucket, Bucket=name, **({} if account.region == "us-east-1" else place)
    )
    if code == "AccessDenied":
        raise Skipped("The first role may not make a bucket.")
    expect("Making the bucket", code, ACCEPTED, "BucketAlreadyOwnedByYou")
    versions = {"Bucket": name, "VersioningConfiguration": {"Status": "Enabled"}}
    eventually(
        "Versioning", lambda: refusal(account.s3.put_bucket_versioning, **versions)[0], ACCEPTED
    )
    return name


def _object(made: Specimens, key: str) -> tuple[BaseClient, Json]:
    return made.site.account.s3, {"Bucket": _bucket(made), "Key": key}


def s3_create_once(made: Specimens) -> None:
    """Of many writes with If-None-Match at once, exactly one is taken"""
    s3, where = _object(made, "once")

    def write(number: int) -> str:
        return refusal(s3.put_object, **where, Body=str(number), IfNoneMatch="*")[0]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(write, range(8)))
    for code in codes:
        expect("A write", code, ACCEPTED, _UNMET, "ConditionalRequestConflict")
    expect("The writes that were taken", codes.count(ACCEPTED), 1)
    expect("The content", int(s3.get_object(**where)["Body"].read()), codes.index(ACCEPTED))


def s3_if_match(made: Specimens) -> None:
    """A write or a delete with an old ETag is refused, also once the object is gone"""
    s3, where = _object(made, "match")
    old = s3.put_object(**where, Body="first")["ETag"]
    new = s3.put_object(**where, Body="second", IfMatch=old)["ETag"]
    expect("A late write", refusal(s3.put_object, **where, Body="late", IfMatch=old)[0], _UNMET)
    expect("A late delete", refusal(s3.delete_object, **where, IfMatch=old)[0], _UNMET)
    s3.delete_object(**where, IfMatch=new)
    code, _ = refusal(s3.put_object, **where, Body="late", IfMatch=new)
    expect("A write after the delete", code, "NoSuchKey", _UNMET)
    expect("A new write", refusal(s3.put_object, **where, Body="", IfNoneMatch="*")[0], ACCEPTED)


def s3_listing(made: Specimens) -> None:
    """A listing shows a write with its ETag, and a delete, at once"""
    s3, where = _object(made, "listed/one")

    def etags() -> list[str]:
        listed = s3.list_objects_v2(Bucket=where["Bucket"], Prefix="listed/")
        return [item["ETag"] for item in listed.get("Contents", ())]

    for body in ("first", "second"):
        etag = s3.put_object(**where, Body=body)["ETag"]
        expect("The listing", etags(), [etag])
        expect("The ETag of a read", s3.get_object(**where)["ETag"], etag)
    s3.delete_object(**where)
    expect("The listing after a delete", etags(), [])


def s3_clock(made: Specimens) -> None:
    """A reply's Date, less the object's Last-Modified, is the time since its last write"""
    s3, where = _object(made, "clock")
    started = time.monotonic()
    s3.put_object(**where, Body="now")
    reply = s3.get_object(**where)
    now = email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
    age = (now - reply["LastModified"]).total_seconds()
    expect(f"An age of {age} s is right", -5 <= age <= time.monotonic() - started + 5, True)


def s3_owner(made: Specimens) -> None:
    """A call that expects another owner is denied, and a missing bucket gives NoSuchBucket"""
    s3, name = made.site.account.s3, _bucket(made)
    for bucket, owner, wanted in (
        (name, made.site.account.id, ACCEPTED),
        (name, made.other.account.id, "AccessDenied"),
        (f"{name}-absent", made.site.account.id, "NoSuchBucket"),
    ):
        code, _ = refusal(s3.list_objects_v2, Bucket=bucket, ExpectedBucketOwner=owner)
        expect("The listing", code, wanted)


def s3_policy(made: Specimens) -> None:
    """The policy that is printed for the records allows each call of the store"""
    account, name = made.site.account, _bucket(made)
    partition = account.role_arn.split(":")[1]
    policy = policies.for_records(Bucket(None, name, "prod/"), partition, read_only=False)
    s3, where = account.client("s3", policy), {"Bucket": name, "Key": "prod/holds/one"}
    expect("A missing object", refusal(s3.get_object, **where)[0], "NoSuchKey", "AccessDenied")
    etag = s3.put_object(**where, Body="first", IfNoneMatch="*")["ETag"]
    etag = s3.put_object(**where, Body="second", IfMatch=etag)["ETag"]
    for prefix in ("prod/records/", where["Key"]):
        s3.list_objects_v2(Bucket=name, Prefix=prefix)
    s3.delete_object(**where, IfMatch=etag)
    expect("Versioning", s3.get_bucket_versioning(Bucket=name).get("Status"), "Enabled")


CHECKS = (s3_create_once, s3_if_match, s3_listing, s3_clock, s3_owner, s3_policy)
