"""Turns AWS's refusals into the likely fix."""

import json
import re

from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.settings import Hop
from saltext_ec2xacct.identity.transport import THROTTLED

EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired")
BAD_CREDENTIALS = ("AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException")
UNDECODED = "With sts:DecodeAuthorizationMessage, this message would say what was denied."

_ENCODED = re.compile(r"\s*Encoded authorization failure message: (\S+)")


def for_role(error: AwsError, hop: Hop, region: str) -> str:
    said = str(error)
    if error.denied:
        action = next(
            (name for name in ("sts:TagSession", "sts:SetSourceIdentity") if name in said),
            "sts:AssumeRole",
        )
        external = (
            "that external_id is the one it asks for"
            if hop.external_id
            else "set external_id if it asks for one"
        )
        return (
            f"Check that the role exists and its trust policy allows this caller {action} "
            f"({external}), and that the caller's own policy allows {action} on the role."
        )
    if "DurationSeconds" in said:
        if "chaining" in said:
            return (
                "The source is itself a role, and AWS limits a chained role's session to one "
                "hour. Set role_duration to 3600 or less."
            )
        return "Lower role_duration, or raise the role's maximum session duration."
    if error.code == "RegionDisabledException":
        return (
            f"Region {region} is not enabled for STS in both accounts. Enable it, or set "
            "sts_region on this hop to a region that is."
        )
    if error.code in ("MalformedPolicyDocument", "PackedPolicyTooLarge"):
        return "Correct or shorten role_policy and role_tags."
    if "source identity" in said.lower():
        return "A source identity lasts for the whole chain. Remove source_identity from this hop."
    if error.code in ("ValidationError", "InvalidParameterValue"):
        return "Correct the role option that STS names."
    return for_call(error, "sts:AssumeRole", region)


def for_call(error: AwsError, action: str, region: str) -> str:
    if error.denied:
        return (
            f"Allow {action} in the policy of this identity, and check that no role_policy, "
            "permissions boundary or service control policy denies it."
        )
    if error.code in EXPIRED:
        return "The credentials have expired. Renew them (id, key and token), or check the clock."
    if error.code in (*BAD_CREDENTIALS, "OptInRequired"):
        other = " (sts_region picks another for STS)" if action.startswith("sts:") else ""
        return (
            f"Check that the credentials are valid, and that region {region} is enabled in the "
            f"account{other}."
        )
    if error.code == "SignatureDoesNotMatch":
        return "Check that key is the secret of this id, and check the clock."
    if error.code == "BadReply":
        return "Check the endpoint and proxy settings."
    if error.code in THROTTLED:
        return "AWS kept throttling it. Lower ec2_concurrency, or ask AWS for a higher limit."
    if error.code == UNREACHABLE:
        return f"Check that region {region} exists, and the network, proxy and endpoint settings."
    return ""


def split_encoded(message: str) -> tuple[str, str | None]:
    """AWS's words, and the encoded detail that some EC2 denials end with."""
    found = _ENCODED.search(message)
    return (_ENCODED.sub("", message), found[1]) if found else (message, None)


def summarise_decoded(decoded: str) -> tuple[str, str]:
    """The action that was really denied, and a sentence on it. The rest echoes the request."""
    detail = json.loads(decoded)
    context = detail["context"]
    why = "a statement denies it" if detail.get("explicitDeny") else "no statement allows it"
    action = context["action"]
    action = action if ":" in action else f"ec2:{action}"
    return action, f"Decoded: {action} on {context['resource']}; {why}."
