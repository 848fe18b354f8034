"""The objects under the prefix that ``ec2_records`` names. Each is written only on a condition."""

import dataclasses
import email.utils
from collections.abc import Callable
from dataclasses import dataclass

from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import alias_of
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.identity import paging
from saltext_ec2xacct.identity.transport import Reply

#: The folders under the prefix. They are apart, so that a listing of the records meets no holds.
RECORDS, HOLDS = "records/", "holds/"
#: S3's answers to a condition that does not hold, and to two conditional writes that meet.
_UNMET, _RACE = ("PreconditionFailed", "NoSuchKey"), "ConditionalRequestConflict"
#: A write is retried through a brief outage. Otherwise a host that was stopped for a change would
#: stay down.
_PATIENCE = waiting.Pace(60)


@dataclass(frozen=True)
class Stored:
    content: bytes
    etag: str
    #: The seconds since the object was written, by S3's clock alone.
    age: float


@dataclass(frozen=True)
class Bucket:
    provider: Provider
    name: str
    prefix: str = ""
    #: The account that must own the bucket, or None for the provider's.
    owner: str | None = None

    @classmethod
    def of(cls, config: CloudConfig) -> "Bucket | None":
        """Give the bucket that the main cloud file names, if it names one."""
        if (stated := config.option("ec2_records")) is None:
            return None
        alias = alias_of(stated["provider"])
        if alias not in config.providers:
            raise ConfigError(f"Cloud option ec2_records: there is no ec2 provider {alias!r}.")
        # The provider may be disabled, since it can exist for the bucket alone. -L moves hosts and
        # not the bucket, so it is ignored.
        provider = dataclasses.replace(config.providers[alias].as_enabled(), override=None)
        return cls(provider, stated["bucket"], stated["prefix"], stated["account_id"])

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}"

    def call(self, operation: str, **params: object) -> Reply:
        account = self.provider.account()
        # Anyone can take a bucket's name once it is free, and could then enrol minions.
        owner = self.owner or account.known_id or account.arn().split(":")[4]
        return account.call("s3", operation, Bucket=self.name, ExpectedBucketOwner=owner, **params)

    def etags(self, start: str) -> dict[str, str]:
        """List the objects whose keys start so."""

        def fetch(position: dict[str, str]) -> Reply:
            onward = {"ContinuationToken": position["NextToken"]} if position else {}
            return self.call("ListObjectsV2", Prefix=self.prefix + start, **onward)

        pages = paging.follow(fetch, lambda page: page.get("NextContinuationToken"), str(self))
        return {
            item["Key"].removeprefix(self.prefix): item["ETag"]
            for page in pages
            for item in page.get("Contents", ())
        }

    def get(self, key: str) -> Stored | None:
        try:
            reply = self.call("GetObject", Key=self.prefix + key)
        except AwsError as error:
            # S3 can deny a missing key to a caller that may list only some of the bucket.
            if error.code == "NoSuchKey" or (error.denied and key not in self.etags(key)):
                return None
            raise
        now = email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
        return Stored(reply["Body"], reply["ETag"], (now - reply["LastModified"]).total_seconds())

    def put(self, key: str, content: bytes, etag: str | None) -> str | None:
        """Write over this ETag, or where nothing is. Give the new ETag, or None if refused.

        No two contents may be alike, since a write whose reply is lost is known by its content.
        """
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        reply = _on_condition(
            lambda: self.call("PutObject", Key=self.prefix + key, Body=content, **condition),
            patient=True,
        )
        if reply:
            return str(reply["ETag"])
        stored = self.get(key)
        return stored.etag if stored and stored.content == content else None

    def delete(self, key: str, etag: str) -> bool:
        """Delete the object if it has this ETag, and tell whether it is gone."""
        reply = _on_condition(
            lambda: self.call("DeleteObject", Key=self.prefix + key, IfMatch=etag)
        )
        return bool(reply) or self.get(key) is None


def _on_condition(send: Callable[[], Reply], patient: bool = False) -> Reply | None:
    """Give the reply, or None if the condition failed, as it does for a resent write."""
    repeat = waiting.ride_out if patient else waiting.while_refused
    try:
        return repeat(send, _PATIENCE, lambda e: e.code == _RACE or (patient and e.transient))
    except AwsError as error:
        if error.code in _UNMET:
            return None
        raise
