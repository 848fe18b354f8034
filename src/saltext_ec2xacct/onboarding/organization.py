"""Finds the accounts of an AWS Organization, and names a provider for each."""

import collections
import re
import unicodedata
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.identity.account import Account

#: Every call that is made here.
OPERATIONS = (
    "ListAccounts",
    "ListAccountsForParent",
    "ListOrganizationalUnitsForParent",
    "ListRoots",
    "ListTagsForResource",
)
#: Organizations admits about ten calls a second, so more threads would only be throttled.
_MOST_THREADS = 4
_PARENT_ID = re.compile("r-[0-9a-z]{4,32}|ou-[0-9a-z]{4,32}-[0-9a-z]{8,32}")


#: Words that Salt's configuration loader or command line gives a meaning of its own.
_RESERVED = ("all", "conf_file", "default_include", "ec2", "id", "include", "schedule", "user")
#: What YAML would not read as text where a profile names its provider without quotes.
_NOT_TEXT = re.compile("true|false|yes|no|on|off|null|0x[0-9a-f_]+|0b[01_]+|[0-9_-]+")


@dataclass(frozen=True)
class Member:
    id: str
    name: str
    partition: str
    active: bool


def _listed(account: Account, operation: str, key: str, **params: str) -> list[Any]:
    try:
        return list(account.pages("organizations", operation, key, **params))
    except AwsError as error:
        if error.denied or error.code == "AWSOrganizationsNotInUseException":
            raise Failure(
                f"{error} Only an organisation's management account, or a delegated "
                "administrator, can list it: source must be a provider that reaches one."
            ) from None
        if error.code == "ParentNotFoundException":
            raise ConfigError(f"ou: the organisation has no unit {params['ParentId']}.") from None
        raise


def members(account: Account) -> list[Member]:
    found = {
        item["Id"]: Member(
            id=item["Id"],
            name=item.get("Name", ""),
            partition=item["Arn"].split(":")[1],
            # An older botocore reads only Status, which State replaces.
            active=_state(item) == "ACTIVE",
        )
        for item in _listed(account, "ListAccounts", "Accounts")
    }
    return [found[key] for key in sorted(found)]


def _state(item: Mapping[str, Any]) -> str:
    state = item.get("State") or item.get("Status")
    if not state:
        raise Failure(f"This botocore cannot read the state of account {item['Id']}. Upgrade it.")
    return str(state)


def _units(account: Account, parent: str) -> list[Any]:
    operation = "ListOrganizationalUnitsForParent"
    return _listed(account, operation, "OrganizationalUnits", ParentId=parent)


def _unit_id(account: Account, path: str) -> str:
    if _PARENT_ID.fullmatch(path):
        return path
    parent, walked = _listed(account, "ListRoots", "Roots")[0]["Id"], "the root"
    for name in filter(None, path.split("/")):
        children = {unit["Name"]: unit["Id"] for unit in _units(account, parent)}
        if name not in children:
            raise ConfigError(
                f"ou: {walked} has no unit named {name!r}. It has: "
                f"{', '.join(sorted(children)) or 'none'}. Give a path from the root, or an id."
            )
        parent, walked = children[name], repr(name)
    return str(parent)


def ids_beneath(account: Account, units: Sequence[str]) -> set[str]:
    """List the accounts in these units, and in the units inside them."""
    waiting, seen, found = [_unit_id(account, unit) for unit in units], set(), set()
    while waiting:
        parent = waiting.pop()
        if parent not in seen:
            seen.add(parent)
            inside = _listed(account, "ListAccountsForParent", "Accounts", ParentId=parent)
            found.update([item["Id"] for item in inside])
            waiting += [unit["Id"] for unit in _units(account, parent)]
    return found


def tagged(
    account: Account,
    candidates: Sequence[Member],
    wanted: Mapping[str, str | None],
    concurrency: int,
    progress: fanout.Progress | None = None,
) -> list[Member]:
    """Keep the accounts with these tags. Raise if one cannot be read, or it would seem gone."""
    failures: list[Failure] = []

    def matches(member: Member) -> bool:
        if failures:
            return False
        try:
            listed = _listed(account, "ListTagsForResource", "Tags", ResourceId=member.id)
        except Failure as error:
            failures.append(error)
            return False
        tags = {tag["Key"]: tag["Value"] for tag in listed}
        return all(key in tags and value in (None, tags[key]) for key, value in wanted.items())

    answers = fanout.run(matches, candidates, min(concurrency, _MOST_THREADS), progress)
    if failures:
        raise failures[0]
    return [member for member, answer in zip(candidates, answers, strict=True) if answer]


def slug(name: str) -> str:
    unaccented = "".join(
        char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char)
    )
    return re.sub("[^a-z0-9_]+", "-", unaccented.casefold()).strip("-")


def assign_aliases(
    members: Sequence[Member], earlier: Mapping[str, str], in_use: Collection[str]
) -> dict[str, str]:
    """Give aliases by account id. An alias that has meant one account never means another.

    ``earlier`` has the aliases that were given before, and ``in_use`` those of other providers.
    """
    found = {member.id: earlier[member.id] for member in members if member.id in earlier}
    wishes = {member.id: slug(member.name) for member in members if member.id not in found}
    rivals = collections.Counter(wishes.values())
    used = {*_RESERVED, *in_use, *earlier.values()}
    for account_id, wish in sorted(wishes.items()):
        alias = wish
        if not wish or rivals[wish] > 1 or wish in used or _NOT_TEXT.fullmatch(wish):
            alias = f"{wish or 'account'}-{account_id}"
            while alias in used or alias in rivals:
                alias += f"-{account_id}"
        used.add(alias)
        found[account_id] = alias
    return found
