"""Sends one signed call through botocore.

Making a client costs more than a call, so clients are shared between accounts. They hold no
credentials: each call brings its own, and a call that brought none would fail unsigned.
"""

import contextlib
import contextvars
import functools
import gc
import os
import random
import threading
import time
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field
from typing import Any
from typing import NamedTuple

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import quiet
from saltext_ec2xacct.identity.settings import Connection

#: Where an EC2 reply holds its unparsed XML.
XML = "Xml"

THROTTLED = {
    "RequestLimitExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
}
#: These take no client token, so resending one whose reply was lost could make two things.
_UNREPEATABLE = {
    "AllocateAddress",
    "CopySnapshot",
    "CreateAssociation",
    "CreateKeyPair",
    "CreateSnapshot",
    "ImportKeyPair",
    "RegisterImage",
}
_THROTTLE_PATIENCE = 60
#: EC2 admits two launches a second, so a large parallel map queues for minutes.
_LAUNCH_THROTTLE_PATIENCE = 600

#: Told of each throttled attempt, so that a fan-out can slow down.
on_throttle: contextvars.ContextVar[Callable[[], None]] = contextvars.ContextVar(
    "ec2xacct_throttle", default=lambda: None
)


class Keys(NamedTuple):
    key_id: str
    secret: str
    token: str | None

    def __repr__(self) -> str:
        return f"Keys({self.key_id})"


Environment = tuple[tuple[str, str], ...]


def environment() -> Environment:
    """The variables that botocore reads. Whatever is cached is cached under them."""
    return tuple(sorted((key, os.environ[key]) for key in os.environ if key.startswith("AWS_")))


@dataclass(frozen=True)
class Target:
    service: str
    region: str
    connection: Connection
    environment: Environment = field(repr=False)


@dataclass
class _Call:
    keys: Keys
    api_version: str | None
    started: float = field(default_factory=time.monotonic)
    maybe_done: bool = False


_current: contextvars.ContextVar[_Call] = contextvars.ContextVar("ec2xacct_signing")
_lock = threading.RLock()
_clients: dict[Target, Any] = {}
_inherited: list[Any] = []
_in_flight: set[int] = set()


def _after_fork() -> None:
    """A child that kept its parent's sockets could read another account's reply."""
    global _lock
    if not _lock.acquire(blocking=False):
        _session.cache_clear()
    _lock = threading.RLock()
    if _in_flight:
        # Set aside unclosed: closing takes locks that the parent's other threads may have held.
        _inherited.extend(_clients.values())
        _clients.clear()
        _in_flight.clear()
    for one in _clients.values():
        one.close()  # Its next call opens a connection of its own.


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Guards botocore's session. Its models are large and acyclic, so collection only costs."""
    with _lock, quiet.botocore_silenced():
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


@functools.cache
def _model_loader(data_path: str | None) -> Any:
    import botocore.loaders

    return botocore.loaders.create_loader(data_path)


def new_session(profile: str | None = None, *, no_profile: bool = False) -> Any:
    """A botocore session. Service models are slow to read and large, so all share one copy."""
    import botocore.session

    session_vars = {"profile": (None, None, None, None)} if no_profile else None
    session = botocore.session.Session(session_vars=session_vars, profile=profile)
    session.register_component("data_loader", _model_loader(os.environ.get("AWS_DATA_PATH")))
    # Sessions from STS's global host, older botocore's default, fail in opt-in regions.
    session.set_config_variable("sts_regional_endpoints", "regional")
    return session


@functools.lru_cache(maxsize=2)
def _session(_environment: Environment) -> Any:
    import botocore.credentials
    import botocore.exceptions
    import botocore.session

    quiet.watch_botocore()
    session = new_session()
    try:
        session.get_scoped_config()
    except botocore.exceptions.ProfileNotFound:
        # A stale AWS_PROFILE must not stop a provider that states its own source.
        session = new_session(no_profile=True)
    except botocore.exceptions.BotoCoreError as error:
        raise ConfigError(f"The AWS configuration file cannot be read: {error}") from None
    session.register_component("credential_provider", botocore.credentials.CredentialResolver([]))
    return session


os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def import_botocore() -> None:
    """Imports on one thread at a time, since botocore's modules import each other in circles."""
    with _loading():
        _session(environment())


@functools.cache
def service_model(service: str) -> Any:
    with _loading():
        return _session(environment()).get_service_model(service)


@functools.cache
def partition_of(region: str) -> str | None:
    with _loading():
        session = _session(environment())
        import botocore.exceptions

        try:
            return str(session.get_partition_for_region(region))
        except botocore.exceptions.UnknownRegionError:
            return None


def client(target: Target) -> Any:
    if target not in _clients:
        with _loading():
            if target not in _clients:
                _clients[target] = _new_client(target)
    return _clients[target]


def client_config(connection: Connection) -> Any:
    import botocore.config

    return botocore.config.Config(
        connect_timeout=connection.connect_timeout,
        read_timeout=connection.read_timeout,
        retries={"mode": "standard", "total_max_attempts": 3},
        max_pool_connections=256,
        user_agent_extra="saltext-ec2xacct",
    )


def _new_client(target: Target) -> Any:
    session = _session(target.environment)
    import botocore.exceptions

    try:
        made = session.create_client(
            target.service,
            region_name=target.region,
            endpoint_url=target.connection.url(target.service, target.region),
            config=client_config(target.connection),
        )
    except (ValueError, botocore.exceptions.BotoCoreError) as error:
        raise ConfigError(
            f"{error}. Check location, endpoint, service_url and AWS_ENDPOINT_URL."
        ) from None
    events = made.meta.events
    service_id = made.meta.service_model.service_id.hyphenize()
    events.register(f"before-call.{service_id}", _sign_as_caller)
    # botocore presigns a URL for this call, in a handler that would run before the one above.
    events.register_first("before-call.ec2.CopySnapshot", _sign_as_caller)
    events.register_first(f"needs-retry.{service_id}", _retry_delay)
    events.register("before-parse.ec2", _keep_xml)
    return made


def _sign_as_caller(model: Any, params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    import botocore.credentials

    current = _current.get()
    signing = context.setdefault("signing", {})
    signing["request_credentials"] = botocore.credentials.Credentials(*current.keys)
    if current.api_version and model.service_model.service_name == "ec2":
        params["body"]["Version"] = current.api_version


def _retry_delay(
    response: Any, operation: Any, attempts: int, caught_exception: Any, **_: Any
) -> float | None:
    """Seconds to wait, False to give up, or None to leave it to botocore's standard rules."""
    import botocore.exceptions

    current = _current.get()
    if response is not None and response[1].get("Error", {}).get("Code") in THROTTLED:
        on_throttle.get()()
        launching = operation.name in ("RunInstances", "StartInstances")
        patience = _LAUNCH_THROTTLE_PATIENCE if launching else _THROTTLE_PATIENCE
        if time.monotonic() - current.started > patience:
            return False
        return random.uniform(0.5, 1) * min(0.25 * 2.0 ** min(attempts, 5), 6)
    if response is None:
        never_sent = (
            botocore.exceptions.EndpointConnectionError,
            botocore.exceptions.ConnectTimeoutError,
        )
        current.maybe_done |= not isinstance(caught_exception, never_sent)
        silent = isinstance(caught_exception, botocore.exceptions.ReadTimeoutError)
        if silent and attempts > 1 and operation.name.startswith("Describe"):
            return False  # Each further try holds a whole listing up for the timeout.
    elif response[0].status_code >= 500:
        code = response[1].get("Error", {}).get("Code", "")
        current.maybe_done |= not code.startswith("Insufficient")
    return False if current.maybe_done and operation.name in _UNREPEATABLE else None


def _keep_xml(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Results keep the Query API's shape, so botocore's own slow parse would be thrown away."""
    if response_dict["status_code"] < 300:
        customized_response_dict[XML] = response_dict["body"]
        response_dict["body"] = b"<Response/>"


def send(target: Target, keys: Keys, operation: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Raises AwsError with AWS's own words, which the caller explains."""
    shared = client(target)
    import botocore
    import botocore.exceptions
    import botocore.parsers

    # Tagging on creation exists only in the current version of the API.
    pinned = None if "TagSpecifications" in params else target.connection.api_version
    current = _Call(keys, pinned)
    token = _current.set(current)
    _in_flight.add(id(current))
    try:
        with quiet.botocore_silenced():
            reply: dict[str, Any] = getattr(shared, botocore.xform_name(operation))(**params)
            return reply
    except botocore.exceptions.ClientError as error:
        detail = error.response.get("Error", {})
        message, code = detail.get("Message") or "", detail.get("Code") or "UnknownError"
    except botocore.exceptions.ParamValidationError as error:
        raise ConfigError(f"{operation} was not sent. {error}") from None
    except botocore.parsers.ResponseParserError:
        message, code = f"{shared.meta.endpoint_url} does not answer as AWS does.", "BadReply"
        current.maybe_done = True
    except botocore.exceptions.BotoCoreError as error:
        message, code = str(error), UNREACHABLE
    finally:
        _in_flight.discard(id(current))
        _current.reset(token)
    raise AwsError(message, code, uncertain=current.maybe_done)
