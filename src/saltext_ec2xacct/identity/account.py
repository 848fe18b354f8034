"""An Account is who we are and where. It is the only way to call AWS."""

import contextlib
import logging
import re
import time
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any

from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.identity import denials
from saltext_ec2xacct.identity import fence
from saltext_ec2xacct.identity import paging
from saltext_ec2xacct.identity import sessions
from saltext_ec2xacct.identity import sources
from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.identity.sessions import Grant
from saltext_ec2xacct.identity.settings import Hop
from saltext_ec2xacct.identity.settings import Identity
from saltext_ec2xacct.identity.transport import Keys
from saltext_ec2xacct.identity.transport import Reply

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Account:
    alias: str
    identity: Identity
    region: str
    #: Gives the master's id, which names role sessions. Finding it can mean a slow DNS lookup.
    host_id: Callable[[], str] = field(compare=False, repr=False)
    #: Where STS is asked, so that an extra opt-in region need not be enabled for the caller too.
    home_region: str | None = None
    environment: transport.Environment = field(default_factory=transport.environment, repr=False)

    def __str__(self) -> str:
        return f"provider '{self.alias}' (account {self.known_id or 'unknown'}, {self.region})"

    @property
    def known_id(self) -> str | None:
        """Give the account's id, if it can be told without a call."""
        if self.identity.hops:
            return self.identity.hops[-1].account_id
        grant = self._session(0).current
        return _account_of(grant.arn) if grant and grant.arn else None

    def find_id(self) -> str | None:
        """Give the account's id if it can be had. A provider without a role need not reach STS."""
        if not self.known_id:
            self._caller_or_source(0)
        return self.known_id

    def arn(self, depth: int | None = None) -> str:
        """Tell who we are after ``depth`` hops, or after them all."""
        return self._identify(self._grant(len(self.identity.hops) if depth is None else depth))

    def expiry(self, depth: int) -> str | None:
        moment = self._grant(depth).expires
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment)) if moment else None

    def keys(self) -> Keys:
        """Give the credentials of the last hop, once the account guard is satisfied."""
        return self._guarded_grant().keys

    def check_guard(self) -> None:
        if self.identity.hops:
            self._admit(self.identity.hops[-1].account_id)
        elif self.identity.guarded:
            self._guarded_grant()

    def call(self, service: str, operation: str, /, **params: object) -> Reply:
        depth = len(self.identity.hops)
        if depth:
            self._check_partition(self.identity.hops[-1], self.region)
        try:
            return self._renewing(
                depth, self._guarded_grant, service, operation, params, self.region
            )
        except AwsError as error:
            raise self._explain(error, f"{service}:{operation}") from None

    def pages(self, service: str, operation: str, key: str, /, **params: object) -> Iterator[Any]:
        """Yield the items under ``key`` of every page. Each page is signed afresh."""
        for page in paging.follow(
            lambda position: self.call(service, operation, **params | position),
            lambda page: page.get("NextToken"),
            f"{service}:{operation} in {self}",
        ):
            yield from page.get(key, ())

    def warm(self, service: str) -> None:
        """Build the client while another thread waits for STS, whose client must come first."""
        with contextlib.suppress(Failure):  # The first real call reports the failure.
            for name in ("sts", service) if self.identity.hops else ():
                transport.client(self._target(name, self.region))

    def endpoint_url(self, service: str) -> str:
        return str(transport.client(self._target(service, self.region)).meta.endpoint_url)

    def _target(self, service: str, region: str) -> transport.Target:
        return transport.Target(service, region, self.identity.connection, self.environment)

    def _send(
        self, service: str, keys: Keys, operation: str, params: Mapping[str, object], region: str
    ) -> Reply:
        log.debug("Provider '%s' calls %s:%s in %s", self.alias, service, operation, region)
        return transport.send(self._target(service, region), keys, operation, params)

    def _renewing(
        self,
        depth: int,
        obtain: Callable[[], Grant],
        service: str,
        operation: str,
        params: Mapping[str, object],
        region: str,
    ) -> Reply:
        """Make a call, and once more with new keys if AWS rejects these."""

        def attempt(grant: Grant) -> Reply:
            reply = self._send(service, grant.keys, operation, params, region)
            grant.accepted_in.add(region)
            return reply

        first = obtain()
        try:
            return attempt(first)
        except AwsError as error:
            # A region that is not enabled rejects good keys too, so new keys would not help there.
            suspect = not depth or region in first.accepted_in
            revoked = denials.rejects_credentials(error) and suspect
            if error.code not in denials.EXPIRED and not revoked:
                raise
            if not depth and self.identity.source.key_id:
                raise
            self._session(depth).discard(first)
            repeatable = not error.uncertain or operation.startswith(fence.READING)
            if not repeatable or (second := obtain()).keys == first.keys:
                raise
        return attempt(second)

    def _session(self, depth: int) -> sessions.Session:
        identity = self.identity
        origin = self.environment, identity.connection.service_url, identity.source
        return sessions.shared((origin, identity.hops[:depth]))

    def _guarded_grant(self) -> Grant:
        if self.identity.hops:
            self.check_guard()
            return self._grant(len(self.identity.hops))
        grant = self._grant(0)
        if self.identity.guarded:
            # Each new set of keys is checked, since a source can renew into another account.
            self._admit(_account_of(self._identify(grant)))
        return grant

    def _admit(self, reached: str) -> None:
        allowed, forbidden = self.identity.allowed, self.identity.forbidden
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

    def _identify(self, grant: Grant) -> str:
        """Give a grant's ARN. A role's comes with it, so STS is asked only about a source's."""
        if grant.arn is None:
            region = self._sts_region(0)
            try:
                grant.arn = self._send("sts", grant.keys, "GetCallerIdentity", {}, region)["Arn"]
            except AwsError as error:
                grant.nameless = True
                if error.code in (*denials.EXPIRED, *denials.BAD_CREDENTIALS):
                    self._session(0).discard(grant)
                raise self._refusal(
                    f"cannot identify its {self.identity.source} "
                    f"({error.code}: {self._scrub(str(error))}) "
                    + denials.for_call(error, "sts:GetCallerIdentity", region),
                    error,
                ) from None
        return str(grant.arn)

    def _check_partition(self, hop: Hop, region: str) -> None:
        if transport.partition_of(region) not in (None, hop.partition):
            raise ConfigError(
                f"Provider '{self.alias}': {hop.role_arn} is in partition {hop.partition}, but "
                f"region {region} is not. Set location (and sts_region) to one of its regions."
            )

    def _grant(self, depth: int) -> Grant:
        transport.import_botocore()
        for index, hop in enumerate(self.identity.hops[:depth]):
            self._check_partition(hop, self._sts_region(index))
        try:
            return self._chain_grant(depth)
        except IdentityError as error:
            # Providers share sessions and their failures, so the alias is added only here.
            raise self._refusal(str(error), error) from None

    def _refusal(self, reason: str, error: AwsError | IdentityError) -> IdentityError:
        message = f"Provider '{self.alias}' {reason}"
        refusal = IdentityError(message, error.code, transient=error.transient)
        refusal.region = self.region
        if self.identity.hops:
            refusal.account_id = self.identity.hops[-1].account_id
        return refusal

    def _chain_grant(self, depth: int) -> Grant:
        identity, session = self.identity, self._session(depth)
        region = self._sts_region(max(depth - 1, 0))
        if depth:
            return session.grant(lambda: self._assume(depth, region), region)
        return session.grant(
            lambda: sources.load(identity.source, region, identity.connection), region
        )

    def _sts_region(self, index: int) -> str:
        hops = self.identity.hops
        explicit = hops[index].sts_region if hops else self.identity.sts_region
        return explicit or self.home_region or self.region

    def _assume(self, depth: int, region: str) -> Grant:
        hop = self.identity.hops[depth - 1]
        request = self._assume_request(hop)
        try:
            reply = self._renewing(
                depth - 1,
                lambda: self._chain_grant(depth - 1),
                "sts",
                "AssumeRole",
                request,
                region,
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
                transient=error.transient,
            ) from None
        arn = reply["AssumedRoleUser"]["Arn"]
        if _account_of(arn) != hop.account_id:
            raise IdentityError(
                f"asked for {hop.role_arn} in account {hop.account_id}, but was given a session "
                f"in account {_account_of(arn)}. Check the STS endpoint.",
                "AccountGuard",
            )
        granted = reply["Credentials"]
        keys = Keys(granted["AccessKeyId"], granted["SecretAccessKey"], granted["SessionToken"])
        return Grant(keys, granted["Expiration"].timestamp(), arn)

    def _assume_request(self, hop: Hop) -> dict[str, object]:
        # Trust policies match on this name, so it follows stock's rule and drops underscores.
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
        grant = self._session(depth).current
        if grant and grant.arn:
            return grant.arn
        return self.identity.hops[depth - 1].role_arn if depth else f"its {self.identity.source}"

    def _caller_or_source(self, depth: int) -> str:
        """Name the caller for a message, without waiting twice for an STS that is silent."""
        with contextlib.suppress(Failure):
            grant = self._grant(depth)
            if not grant.nameless:
                return self._identify(grant)
        return self._known(depth)

    def _explain(self, error: AwsError, action: str) -> AwsError:
        words, encoded = denials.split_encoded(self._scrub(str(error)))
        depth = len(self.identity.hops)
        who = f" as {self._caller_or_source(depth)}" if error.denied else ""
        lacking, decoded = self._decode(encoded) or (action, denials.UNDECODED if encoded else "")
        parts = (
            f"{action} failed in {self}{who} ({error.code}: {words})",
            decoded,
            denials.for_call(error, lacking, self.region),
        )
        explained = AwsError(
            " ".join(filter(None, parts)),
            error.code,
            uncertain=error.uncertain,
            transient=error.transient,
        )
        explained.account_id, explained.region = self.known_id, self.region
        return explained

    def _decode(self, encoded: str | None) -> tuple[str, str] | None:
        if not encoded:
            return None
        request = {"EncodedMessage": encoded}
        try:
            reply = self._send(
                "sts", self.keys(), "DecodeAuthorizationMessage", request, self._sts_region(-1)
            )
            return denials.summarise_decoded(reply["DecodedMessage"])
        except (Failure, KeyError, TypeError, ValueError):
            return None

    def _scrub(self, message: str) -> str:
        return denials.scrub(message, self.identity.secrets)


def _account_of(arn: str) -> str:
    return arn.split(":")[4]
