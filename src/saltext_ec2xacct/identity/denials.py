"""Turns AWS's refusals into the likely fix."""

import json
import re
from collections.abc import Iterable

from saltext_ec2xacct.errors import BAD_REPLY
from saltext_ec2xacct.errors import THROTTLED
from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.settings import Hop

EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired")
BAD_CREDENTIALS = ("AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException")
UNDECODED = "With sts:DecodeAuthorizationMessage, this message would say what was denied."

_ENCODED = re.compile(r"\s*Encoded authorization failure message: (\S+)")


def for_role(error: AwsError, hop: Hop, region: str) -> str:
    message = str(error)
    if error.denied:
        action = next(
            (name for name in ("sts:TagSession", "sts:SetSourceIdentity") if name in message),
            "sts:AssumeRole",
        )
        external = (
            "that external_id is the one it asks for"
            if hop.external_id
            else "set external_id if it asks for one"
        )
        if action == "sts:TagSession" and not hop.tags:
            return (
                "The caller's session has tags that pass on, as on EKS Pod Identity. Allow "
                "sts:TagSession in the role's trust policy, and in the caller's own policy."
            )
        return (
            f"Check that the role exists and its trust policy allows this caller {action} "
            f"({external}), and that the caller's own policy allows {action} on the role."
        )
    if "DurationSeconds" in message:
        if "chaining" in message:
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
    if "source identity" in message.lower():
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
    if error.code == "AuthFailure" and not rejects_credentials(error):
        return (
            "The image is not shared with this account, or no longer exists. Share it, or "
            "correct image; an image's id is good in one region only."
        )
    if error.code == "OptInRequired" and "marketplace" in str(error).lower():
        return (
            "The image is a Marketplace product. Subscribe to it in this account, or set "
            "image_owner to choose another publisher's."
        )
    if error.code == "OptInRequired":
        return (
            f"Check that the account has finished signing up, that region {region} is enabled in "
            "it, and that it subscribes to any Marketplace image."
        )
    if error.code in BAD_CREDENTIALS:
        other = " (sts_region picks another for STS)" if action.startswith("sts:") else ""
        return (
            f"Check that the credentials are valid, and that region {region} is enabled in the "
            f"account{other}."
        )
    if error.code == "SignatureDoesNotMatch":
        return "Check that key is the secret of this id, and check the clock."
    if error.code == BAD_REPLY:
        return "Check the endpoint and proxy settings."
    if error.code in THROTTLED:
        return "AWS kept throttling it. Lower ec2_concurrency, or ask AWS for a higher limit."
    if error.code == UNREACHABLE:
        return f"Check that region {region} exists, and the network, proxy and endpoint settings."
    return ""


def rejects_credentials(error: AwsError) -> bool:
    """Tell bad keys from an image that is not shared, which EC2 gives the same code."""
    return error.code in BAD_CREDENTIALS and "image" not in str(error).lower()


def scrub(message: str, secrets: Iterable[str]) -> str:
    """Hide the secrets in AWS's message, which can quote a rejected value or a whole request."""
    message = message.split("\n\nThe Canonical String")[0]
    for secret in secrets:
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "<redacted>", message)
    return message


def split_encoded(message: str) -> tuple[str, str | None]:
    """Split AWS's words from the encoded detail that some EC2 denials end with."""
    found = _ENCODED.search(message)
    return (_ENCODED.sub("", message), found[1]) if found else (message, None)


def summarise_decoded(decoded: str) -> tuple[str, str]:
    """Give the action that was really denied, and a sentence on it."""
    detail = json.loads(decoded)
    context = detail["context"]
    why = "a statement denies it" if detail.get("explicitDeny") else "no statement allows it"
    action = context["action"]
    action = action if ":" in action else f"ec2:{action}"
    return action, f"Decoded: {action} on {context['resource']}; {why}."
