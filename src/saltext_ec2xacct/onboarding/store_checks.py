"""Checks the bucket of ``ec2_records``. It writes one object among the holds, and deletes it."""

import functools
import uuid

from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master.bucket import HOLDS
from saltext_ec2xacct.master.bucket import Bucket
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.onboarding import checks
from saltext_ec2xacct.onboarding.checks import Checks


def run(config: CloudConfig) -> Checks:
    found = Checks()
    try:
        master = Master.of(config)
        bucket = master.bucket
    except Failure as error:
        found.add("records", checks.FAIL, error)
        return found
    if bucket and found.attempt("records", master.require_changeable):
        found.attempt("conditions", functools.partial(_try_conditions, bucket))
        _check_versioning(bucket, found)
    return found


def _try_conditions(bucket: Bucket) -> None:
    """Raise unless each condition is enforced. Some stores that imitate S3 ignore them."""
    key = f"{HOLDS}preflight-{uuid.uuid4().hex}"
    try:
        first = bucket.put(key, b"first", None)
        if not (first and bucket.put(key, b"second", first)):
            raise Failure(f"{bucket} refuses a write whose condition holds.")
        for condition, ignored in (
            ("If-None-Match on a write", lambda: bucket.put(key, b"third", None)),
            ("If-Match on a write", lambda: bucket.put(key, b"fourth", first)),
            ("If-Match on a delete", lambda: bucket.delete(key, first)),
        ):
            if ignored():
                raise Failure(
                    f"{bucket} ignores {condition}, so two masters could hold one name. Use "
                    "Amazon S3, with no proxy that drops that header."
                )
    finally:
        if stored := bucket.get(key):
            bucket.delete(key, stored.etag)


def _check_versioning(bucket: Bucket, found: Checks) -> None:
    try:
        enabled = bucket.call("GetBucketVersioning").get("Status") == "Enabled"
    except AwsError as error:
        found.add("versioning", checks.UNKNOWN, error)
        return
    advice = (
        f"Bucket {bucket.name} keeps no versions, so a deleted or overwritten record cannot "
        f"be restored. Run: aws s3api put-bucket-versioning --bucket {bucket.name} "
        "--versioning-configuration Status=Enabled"
    )
    found.add("versioning", *((checks.PASS, "") if enabled else (checks.WARN, advice)))
