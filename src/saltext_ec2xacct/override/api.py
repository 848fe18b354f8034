"""The functions that replace Salt's, under Salt's names and signatures."""

import os
from collections.abc import Mapping
from typing import Any

import requests

from saltext_ec2xacct.errors import as_salt_error
from saltext_ec2xacct.override import credentials
from saltext_ec2xacct.override import endpoints
from saltext_ec2xacct.override import providers
from saltext_ec2xacct.override import queries
from saltext_ec2xacct.override import s3
from saltext_ec2xacct.override import stock

__all__ = ["assumed_creds", "creds", "get_metadata", "query", "sig2", "sig4"]

_metadata_tokens: dict[str, str] = {}


def get_metadata(path: str, refresh_token_if_needed: bool = True) -> Any:
    """Return the response for ``latest/<path>`` of the metadata service, wherever that is set."""
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "").rstrip("/")
    if not base:
        return stock.original.get_metadata(path, refresh_token_if_needed)
    reply = _read_metadata(base, path)
    if reply.status_code == 401 and refresh_token_if_needed:
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
        granted = _send_metadata("PUT", base, "api/token", lifetime)
        if granted.ok:
            _metadata_tokens[base] = granted.text
            reply = _read_metadata(base, path)
    reply.raise_for_status()
    return reply


def creds(provider: Mapping[str, Any]) -> credentials.Triple:
    """Return the key id, secret and token (or ``""``) of the provider's last role, or source."""
    with as_salt_error():
        return credentials.resolve(provider)


def assumed_creds(
    prov_dict: Mapping[str, Any], role_arn: Any, location: str | None = None
) -> credentials.Triple:
    """Return the key id, secret and token of ``role_arn``, assumed after the provider's roles."""
    with as_salt_error():
        # A missing role is passed as "" to be refused. None would give the source's own keys.
        return credentials.resolve(prov_dict, role_arn or "", location)


def sig2(
    method: str,
    endpoint: str,
    params: Mapping[str, Any],
    provider: Mapping[str, Any],
    aws_api_version: str,
) -> dict[str, Any]:
    """Return ``params`` with a version 2 signature."""
    with as_salt_error():
        keys = credentials.resolve(provider)
        return credentials.sign_version_2(
            method, endpoint, {**params, "Version": aws_api_version}, keys
        )


def sig4(
    method: str,
    endpoint: str,
    params: Mapping[str, Any],
    prov_dict: Mapping[str, Any],
    aws_api_version: str = "2016-11-15",
    location: str | None = None,
    product: str = "ec2",
    uri: str = "/",
    requesturl: str | None = None,
    data: Any = "",
    headers: Mapping[str, str] | None = None,
    role_arn: Any = None,
    payload_hash: str | None = None,
) -> tuple[dict[str, str], str]:
    """Return the headers and the URL of a request with a version 4 signature."""
    with as_salt_error():
        alias = credentials.UNNAMED
        if product == "s3":
            alias = "s3"
            prov_dict, role_arn = s3.with_configuration(prov_dict, role_arn)
        address = endpoints.redirected(endpoints.Address(endpoint, uri, requesturl), product)
        return credentials.sign_version_4(
            method,
            address,
            params,
            credentials.resolve(prov_dict, role_arn, location, alias),
            aws_api_version=aws_api_version,
            location=location,
            product=product,
            data=data,
            headers=headers,
            payload_hash=payload_hash,
        )


def query(
    params: Mapping[str, Any] | None = None,
    setname: str | None = None,
    requesturl: str | None = None,
    location: str | None = None,
    return_url: bool = False,
    return_root: bool = False,
    opts: Mapping[str, Any] | None = None,
    provider: str | None = None,
    endpoint: str | None = None,
    product: str = "ec2",
    sigver: str = "2",
) -> Any:
    """Call a Query API as a cloud provider. Return a list of items, or ``{"error": ...}``."""
    with as_salt_error():
        entry = providers.find(opts or {}, provider, product)
        region = location or stock.module.get_location(opts, entry.own)
        call = queries.Query(entry, product, region, params or {}, sigver)
        result, url = call.run(endpoint, requesturl, setname, return_root is True)
    return (result, url) if return_url is True else result


def _read_metadata(base: str, path: str) -> Any:
    token = _metadata_tokens.get(base)
    return _send_metadata("GET", base, path, {"X-aws-ec2-metadata-token": token} if token else {})


def _send_metadata(method: str, base: str, path: str, headers: dict[str, str]) -> Any:
    with requests.Session() as session:
        # A proxy would answer with its own machine's role.
        session.trust_env = False
        timeout = stock.module.AWS_METADATA_TIMEOUT
        return session.request(method, f"{base}/latest/{path}", headers=headers, timeout=timeout)
