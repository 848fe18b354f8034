"""An account as plain botocore sees it, so that the driver is never its own witness."""

import functools
import json
import types
from typing import Any

import botocore.session
from botocore.client import BaseClient
from botocore.config import Config
from botocore.credentials import AssumeRoleCredentialFetcher
from botocore.credentials import DeferredRefreshableCredentials
from botocore.exceptions import NoCredentialsError

#: On everything that a run makes. Its value is the run's id.
RUN_TAG = "saltext-ec2xacct:acceptance"
#: A bucket cannot be tagged as it is made, so its name is this, the run's id and the account's.
BUCKET_PREFIX = "ec2xacct-acceptance-"
SESSION_NAME = "ec2xacct-acceptance"
_CONFIG = Config(retries={"mode": "standard", "total_max_attempts": 8}, connect_timeout=10)

#: A structure of AWS's API.
Json = dict[str, Any]


class Account:
    """One region of the account that a role is in. Nothing is called until a client is used."""

    def __init__(self, alias: str, role_arn: str, region: str, external_id: str | None) -> None:
        self.alias, self.role_arn, self.region = alias, role_arn, region
        self.external_id = external_id
        self.id = role_arn.split(":")[4]

    @functools.cached_property
    def ec2(self) -> BaseClient:
        return self.client("ec2")

    @functools.cached_property
    def ssm(self) -> BaseClient:
        return self.client("ssm")

    @functools.cached_property
    def s3(self) -> BaseClient:
        return self.client("s3")

    def client(self, service: str, policy: Json | None = None) -> BaseClient:
        """Make a client that signs as the role, narrowed by ``policy``, and renews its session."""
        source = _source().get_credentials()
        if source is None:
            raise NoCredentialsError
        options = {"RoleSessionName": SESSION_NAME}
        options |= {"ExternalId": self.external_id} if self.external_id else {}
        options |= {"Policy": json.dumps(policy)} if policy else {}
        fetcher = AssumeRoleCredentialFetcher(self.own_client, source, self.role_arn, options)
        session = botocore.session.Session()
        # EC2's model takes a second to load.
        session.register_component("data_loader", _source().get_component("data_loader"))
        keys = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
        resolver = types.SimpleNamespace(load_credentials=lambda: keys)
        session.register_component("credential_provider", resolver)
        return session.create_client(service, self.region, config=_CONFIG)

    def own_client(self, service: str, **keys: str) -> BaseClient:
        """Make a client that signs as the user, or with ``keys``."""
        return _source().create_client(service, self.region, config=_CONFIG, **keys)

    def describe(self, operation: str, path: str, **params: object) -> list[Json]:
        """List what a JMESPath picks from every page of an EC2 listing."""
        if not self.ec2.can_paginate(operation):
            return list(getattr(self.ec2, operation)(**params)[path])
        return list(self.ec2.get_paginator(operation).paginate(**params).search(f"{path}[]"))

    def instances(self, **params: object) -> list[Json]:
        return self.describe("describe_instances", "Reservations[].Instances", **params)


@functools.cache
def _source() -> botocore.session.Session:
    return botocore.session.Session()


def tags_of(resource: Json) -> dict[str, str]:
    listed = resource.get("Tags") or resource.get("TagSet") or ()
    return {tag["Key"]: tag["Value"] for tag in listed}
