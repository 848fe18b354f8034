"""Tells AWS's replies from the pages of a proxy, a firewall or a captive portal."""

import re
from collections.abc import Mapping

_PROLOGUE = rb"\s*(<\?xml[^>]*>)?\s*"
_XML_RESULT = re.compile(_PROLOGUE + rb"<\w+Response[\s/>]")
_XML_ERROR = re.compile(_PROLOGUE + rb"<(Error)?Response[\s>].*?<Error[\s>].*?<Code>", re.DOTALL)
#: What a reply must hold, where an empty one would parse and yet be of no use.
_NEEDED = {"AssumeRole": b"SessionToken", "GetCallerIdentity": b"Arn"}


def is_from_aws(
    protocol: str, operation: str, status: int, headers: Mapping[str, str], body: bytes
) -> bool:
    """Tell whether a reply has the form that AWS gives one in this protocol."""
    succeeded = status < 300
    if protocol == "rest-xml":
        return _is_from_s3(operation, status, headers, body)
    if succeeded and _NEEDED.get(operation, b"") not in body:
        return False
    if protocol in ("ec2", "query"):
        return bool((_XML_RESULT if succeeded else _XML_ERROR).match(body))
    if succeeded:
        return protocol != "json" or body.lstrip()[:1] in (b"{", b"")
    return b"__type" in body or "x-amzn-errortype" in headers


def _is_from_s3(operation: str, status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """An object's body is a stream, and a page that passed for a listing would be an empty one."""
    if status >= 300:
        return b"<Code>" in body or "x-amz-request-id" in headers
    if operation in ("GetObject", "PutObject"):
        return "x-amz-request-id" in headers and "etag" in headers
    return b"<ListBucketResult" in body if operation == "ListObjectsV2" else b"<html" not in body
