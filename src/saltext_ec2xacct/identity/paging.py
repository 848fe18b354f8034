"""Follows page tokens. botocore's paginators would fetch pages without ``Account.call``."""

from collections.abc import Callable
from collections.abc import Iterator
from typing import TypeVar

from saltext_ec2xacct.errors import BAD_REPLY
from saltext_ec2xacct.errors import AwsError

Page = TypeVar("Page")


def follow(
    fetch: Callable[[dict[str, str]], Page], token_of: Callable[[Page], str | None], what: str
) -> Iterator[Page]:
    """Yield every page. One can be empty and still have a successor."""
    seen: set[str] = set()
    position: dict[str, str] = {}
    while True:
        page = fetch(position)
        yield page
        token = token_of(page)
        if not token:
            return
        if token in seen:
            raise AwsError(
                f"{what} repeats a page ({BAD_REPLY}). Check the endpoint and proxy settings.",
                BAD_REPLY,
            )
        seen.add(token)
        position = {"NextToken": token}
