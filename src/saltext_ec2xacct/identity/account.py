"""An Account is who we are and where. It is the only way to call AWS."""

import datetime
import functools
import logging
import re
from collections.abc import Callable
from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import field
from typing import Any

from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.identity import denials
from saltext_ec2xacct.identity import sessions
from saltext_ec2xacct.identity import sources
from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.identity.settings import Hop
from saltext_ec2xacct.identity.settings import Identity
from saltext_ec2xacct.identity.transport import Keys

log = logging.getLogger(__name__)

# botocore's own windows would renew a 15-minute session on every call.
_RENEW_WITHIN = 300
_MUST_RENEW_WITHIN = 120


@dataclass(frozen=True)
class Account:
    alias: str
    identity: Identity
    region: str
    #: Names role sessions. A function, since finding the id can mean a slow DNS lookup.
    host_id: Callable[[], str] = field(compare=False, repr=False)
    #: Where STS is asked, so that an extra opt-in region need not be enabled for the caller too.
    home_region: str | None = None
    environment: transport.Environment = field(default_factory=transport.environment, repr=False)

    def __str__(self) -> str:
        return f"provider '{self.alias}' (account {self.known_id or 'unknown'}, {self.region})"

    @property
    def known_id(self) -> str | None:
        """The account's id, if it can be told without a call."""
        if self.identity.hops:
            return self.identity.hops[-1].account_id
        arn = self._session(0).arn
        return arn.split(":")[4] if arn else None

    def find_id(self) -> str | None:
        """The account's id if it can be had: a provider without a role need not reach STS."""
        if not self.known_id:
            self._caller_or_source(0)
        return self.known_id

    def arn(self, depth: int | None = None) -> str:
        """Who we are after ``depth`` hops, or after them all."""
        depth = len(self.identity.hops) if depth is None else depth
        keys, session = self._keys(depth), self._session(depth)
        arn = session.arn
        if arn is None:
            region = self._sts_region(0)
            try:
                arn = session.arn = self._send("sts", keys, "GetCallerIdentity", {}, region)["Arn"]
            except AwsError as error:
                raise IdentityError(
                    f"Provider '{self.alias}' cannot identify its {self.identity.source} "
                    f"({error.code}: {self._scrub(str(error))}) "
                    + denials.for_call(error, "sts:GetCallerIdentity", region),
                    error.code,
                ) from None
        return str(arn)

    def expiry(self, depth: int) -> str | None:
        self._keys(depth)
        session = self._session(depth)
        # botocore offers no public way to read a source's expiry.
        moment = getattr(session.credentials, "_expiry_time", None)
        return session.expiry or (_utc(moment) if moment else None)

    def keys(self) -> Keys:
        """The credentials of the last hop, once the account guard is satisfied."""
        self.check_guard()
        return self._keys(len(self.identity.hops))

    def check_guard(self) -> None:
        allowed, forbidden = self.identity.allowed, self.identity.forbidden
        if not allowed and not forbidden:
            return
        reached = self.known_id or self.arn().split(":")[4]
        if reached in forbidden:
            rule = f"forbidden_account_ids has {', '.join(forbidden)}"
        elif allowed and reached not in allowed:
            rule = f"allowed_account_ids has only {', '.join(allowed)}"
        else:
            return
        raise IdentityError(
            f"Provider '{self.alias}' reaches account {reached}, but {rule}. "
            "Correct its credentials or role_arn, or the list.",
            "AccountGuard",
        )

    def call(self, service: str, operation: str, /, **params: Any) -> dict[str, Any]:
        try:
            return self._renewing(
                len(self.identity.hops), lambda: self._send(service, self.keys(), operation, params)
            )
        except AwsError as error:
            raise self._explain(error, f"{service}:{operation}") from None

    def pages(self, service: str, operation: str, key: str, /, **params: Any) -> Iterator[Any]:
        """The items under ``key`` of every page. Each page is signed afresh."""
        while True:
            page = self.call(service, operation, **params)
            yield from page.get(key, ())
            if not page.get("NextToken"):
                return
            params["NextToken"] = page["NextToken"]

    def warm(self, service: str) -> None:
        """Builds the client ahead of the first call."""
        transport.client(self._target(service, self.region))

    def endpoint_url(self, service: str) -> str:
        return str(transport.client(self._target(service, self.region)).meta.endpoint_url)

    def _target(self, service: str, region: str) -> transport.Target:
        return transport.Target(service, region, self.identity.connection, self.environment)

    def _send(
        self, service: str, keys: Keys, operation: str, params: dict[str, Any], region: str = ""
    ) -> dict[str, Any]:
        region = region or self.region
        log.debug("Provider '%s' calls %s:%s in %s", self.alias, service, operation, region)
        return transport.send(self._target(service, region), keys, operation, params)

    def _renewing(self, depth: int, send: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """AWS's clock decides when a session ends, so one that it calls expired is renewed."""
        try:
            return send()
        except AwsError as error:
            if error.code in (*denials.EXPIRED, *denials.BAD_CREDENTIALS):
                self._session(depth).forget()
            if error.code not in denials.EXPIRED or error.uncertain:
                raise
        return send()

    def _session(self, depth: int) -> sessions.Session:
        identity = self.identity
        return sessions.shared(
            (self.environment, identity.connection.service_url, identity.source)
            + identity.hops[:depth]
        )

    def _keys(self, depth: int) -> Keys:
        transport.import_botocore()
        try:
            return self._chain_keys(depth)
        except IdentityError as error:
            # Sessions and their failures are shared between providers, so the name goes on last.
            raise IdentityError(f"Provider '{self.alias}' {error}", error.code) from None

    def _chain_keys(self, depth: int) -> Keys:
        if depth:
            return self._session(depth).keys(lambda: self._role_credentials(depth))
        return self._source_keys()

    def _source_keys(self) -> Keys:
        source = self.identity.source
        try:
            return self._session(0).keys(lambda: sources.load(source, self._sts_region(0)))
        # A credential source runs other people's code, which may raise anything.
        except Exception as error:
            code = error.code if isinstance(error, IdentityError) else type(error).__name__
            signed_out = "SSO" in code or code == "TokenRetrievalError"
            hint = " Run `aws sso login` as the user that Salt runs as." if signed_out else ""
            raise IdentityError(
                f"has no credentials from its {source}: {error}{hint}", code
            ) from None

    def _role_credentials(self, depth: int) -> Any:
        import botocore.credentials

        assume = functools.partial(self._assume, depth)
        return botocore.credentials.RefreshableCredentials.create_from_metadata(
            assume(),
            assume,
            "assume-role",
            advisory_timeout=_RENEW_WITHIN,
            mandatory_timeout=_MUST_RENEW_WITHIN,
        )

    def _sts_region(self, index: int) -> str:
        hops = self.identity.hops
        stated = hops[index].sts_region if hops else self.identity.sts_region
        return stated or self.home_region or self.region

    def _assume(self, depth: int) -> dict[str, str]:
        hop, region = self.identity.hops[depth - 1], self._sts_region(depth - 1)
        if transport.partition_of(region) not in (None, hop.partition):
            raise ConfigError(
                f"Provider '{self.alias}': {hop.role_arn} is in partition {hop.partition}, but "
                f"region {region} is not. Set location (and sts_region) to one of its regions."
            )
        request = self._assume_request(hop)
        try:
            reply = self._renewing(
                depth - 1,
                lambda: self._send(
                    "sts", self._chain_keys(depth - 1), "AssumeRole", request, region
                ),
            )
        except AwsError as error:
            count = len(self.identity.hops)
            which = f" (hop {depth})" if count > 1 else ""
            caller = self._caller_or_source(depth - 1) if error.denied else self._known(depth - 1)
            raise IdentityError(
                f"cannot assume {hop.role_arn}{which} as {caller} "
                f"({error.code}: {self._scrub(str(error))}) "
                + denials.for_role(error, hop, region),
                error.code,
            ) from None
        arn = reply["AssumedRoleUser"]["Arn"]
        if arn.split(":")[4] != hop.account_id:
            raise IdentityError(
                f"asked for {hop.role_arn} in account {hop.account_id}, but was given a session "
                f"in account {arn.split(':')[4]}. Check the STS endpoint.",
                "AccountGuard",
            )
        granted, session = reply["Credentials"], self._session(depth)
        session.arn, session.expiry = arn, _utc(granted["Expiration"])
        return {
            "access_key": granted["AccessKeyId"],
            "secret_key": granted["SecretAccessKey"],
            "token": granted["SessionToken"],
            "expiry_time": session.expiry,
        }

    def _assume_request(self, hop: Hop) -> dict[str, Any]:
        # Stock's rule, underscores dropped and all: trust policies match on this name.
        name = hop.session_name or re.sub("[^A-Za-z0-9+=,.@-]", "", self.host_id())[:63]
        request = {
            "RoleArn": hop.role_arn,
            "RoleSessionName": name.ljust(2, "-"),
            "DurationSeconds": hop.duration,
            "ExternalId": hop.external_id,
            "SourceIdentity": hop.source_identity,
            "Policy": hop.policy,
            "Tags": [{"Key": key, "Value": value} for key, value in hop.tags],
        }
        return {key: value for key, value in request.items() if value}

    def _known(self, depth: int) -> str:
        return self._session(depth).arn or f"its {self.identity.source}"

    def _caller_or_source(self, depth: int) -> str:
        try:
            return self.arn(depth)
        except Failure:
            return self._known(depth)

    def _explain(self, error: AwsError, action: str) -> AwsError:
        said, encoded = denials.split_encoded(self._scrub(str(error)))
        depth = len(self.identity.hops)
        who = f" as {self._caller_or_source(depth)}" if error.denied else ""
        lacking, decoded = self._decode(encoded) or (action, "")
        parts = (
            f"{action} failed in {self}{who} ({error.code}: {said})",
            decoded,
            denials.for_call(error, lacking, self.region),
        )
        return AwsError(" ".join(filter(None, parts)), error.code, uncertain=error.uncertain)

    def _decode(self, encoded: str | None) -> tuple[str, str] | None:
        if not encoded:
            return None
        request = {"EncodedMessage": encoded}
        try:
            reply = self._send(
                "sts", self.keys(), "DecodeAuthorizationMessage", request, self._sts_region(-1)
            )
            return denials.summarise_decoded(reply["DecodedMessage"])
        except (Failure, KeyError, ValueError):
            return None

    def _scrub(self, message: str) -> str:
        """AWS echoes values that it rejects, and whole requests whose signature is wrong."""
        message = message.split("\n\nThe Canonical String")[0]
        for secret in self.identity.secrets:
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "<redacted>", message)
        return message


def _utc(moment: datetime.datetime) -> str:
    return moment.astimezone(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
