"""AWS Organizations, where moto differs. moto stores it.

An account that is created with an address such as ``111122223333@example.com`` gets that id.
"""

import re
from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World

_PAGE = 20
#: Each listing, and the key of its items.
_LISTINGS = {
    "ListAccounts": "Accounts",
    "ListAccountsForParent": "Accounts",
    "ListOrganizationalUnitsForParent": "OrganizationalUnits",
    "ListRoots": "Roots",
    "ListTagsForResource": "Tags",
}


def build(api: Any, management: str, units: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Create an organisation with these units and accounts, and give each unit's id by its path."""
    for account in (account for members in units.values() for account in members):
        if not (isinstance(account, str) and re.fullmatch("[0-9]{12}", account)):
            raise ValueError(f"{account!r} is not an account id: give twelve digits, in quotes.")
    api.create_organization()
    ids = {"": api.list_roots()["Roots"][0]["Id"]}

    def unit_id(path: str) -> str:
        if path not in ids:
            parent, _, name = path.rpartition("/")
            unit = api.create_organizational_unit(ParentId=unit_id(parent), Name=name)
            ids[path] = unit["OrganizationalUnit"]["Id"]
        return str(ids[path])

    for path, members in units.items():
        unit = unit_id(path.strip("/"))
        for account, name in members.items():
            api.create_account(Email=f"{account}@example.com", AccountName=name)
            api.move_account(AccountId=account, SourceParentId=ids[""], DestinationParentId=unit)
    return ids


def change_unit_id(management: str, old: str, new: str) -> None:
    with backend.lock:
        store = backend.store("organizations", management, "aws")
        store.get_organizational_unit_by_id(old).id = new
        for child in (*store.ou, *store.accounts):
            if child.parent_id == old:
                child.parent_id = new


def members_beneath(request: Request, units: Collection[str]) -> list[str]:
    """Give the accounts in or beneath these units, less the caller's management account."""
    store = _joined(request)
    parents = {unit.id: unit.parent_id for unit in store.ou} if store else {}
    if not units or not parents.keys() >= {*units}:
        raise Refusal(
            "ValidationError", "OrganizationalUnitIds must be units of your organization."
        )

    def is_beneath(unit: str | None) -> bool:
        return unit is not None and (unit in units or is_beneath(parents.get(unit)))

    members = (account.id for account in store.accounts if is_beneath(account.parent_id))
    return [account for account in members if account != store.account_id]


def answer(request: Request, world: World) -> Reply | None:
    """Answer a request to Organizations, or give None to leave it to moto."""
    if request.action == "CreateOrganization" and _joined(request) is None:
        _stores().master_accounts.pop(request.account, None)  # This outlives moto's reset.
    if request.action == "CreateAccount":
        return _create_account(request)
    if request.action not in _LISTINGS:
        return None
    store = _joined(request)
    if store is None:
        raise Refusal(
            "AWSOrganizationsNotInUseException", "Your account is not a member of an organization."
        )
    if request.account not in (store.account_id, *(admin.account.id for admin in store.admins)):
        raise Refusal(
            "AccessDeniedException", "You don't have permissions to access this resource."
        )
    return _page(request, _items(request, store), world.habits.empty_pages)


def _stores() -> Any:
    from moto.organizations.models import organizations_backends

    return organizations_backends


def _joined(request: Request) -> Any:
    """Find the store of the organisation that the caller is in, if any."""
    stores = (
        backend.store("organizations", account_id, request.caller.partition)
        for account_id in [*_stores()]
    )
    return next(
        (store for store in stores if request.account in (a.id for a in store.accounts)), None
    )


def _create_account(request: Request) -> Reply:
    store = backend.store("organizations", request.account, request.caller.partition)
    reply = backend.forward(request)
    chosen = re.match("[0-9]{12}(?=@)", request.params.get("Email", ""))
    if chosen and reply.outcome == "ok":
        account = store.accounts[-1]
        _stores().master_accounts[chosen[0]] = _stores().master_accounts.pop(account.id)
        account.id = chosen[0]
        return Reply.of_json(account.create_account_status)
    return reply


def _items(request: Request, store: Any) -> list[Any]:
    action, parent = request.action, request.params.get("ParentId")
    if action == "ListRoots":
        return list(store.list_roots()["Roots"])
    if action == "ListTagsForResource":
        for target in (*store.accounts, *store.ou):
            if target.id == request.params.get("ResourceId"):
                return [{"Key": key, "Value": value} for key, value in target.tags.items()]
        raise Refusal("TargetNotFoundException", "There is no such resource.")
    if action != "ListAccounts" and all(unit.id != parent for unit in store.ou):
        raise Refusal("ParentNotFoundException", "There is no root or unit with that ParentId.")
    if action == "ListOrganizationalUnitsForParent":
        return [
            unit.describe()["OrganizationalUnit"] for unit in store.ou if unit.parent_id == parent
        ]
    accounts = (
        account.describe() for account in store.accounts if parent in (None, account.parent_id)
    )
    # AWS is retiring Status in favour of State.
    return [
        {key: value for key, value in account.items() if key != "Status"} for account in accounts
    ]


def _page(request: Request, items: list[Any], empty_pages: bool) -> Reply:
    key, size = _LISTINGS[request.action], request.params.get("MaxResults", _PAGE)
    token = re.fullmatch("(full|next):([0-9]+)", request.params.get("NextToken", "next:0"))
    if token is None or not 1 <= size <= _PAGE:
        raise Refusal("InvalidInputException", "NextToken or MaxResults is not valid.")
    start = int(token[2])
    if empty_pages and token[1] == "next":
        return Reply.of_json({key: [], "NextToken": f"full:{start}"})
    more = {"NextToken": f"next:{start + size}"} if start + size < len(items) else {}
    return Reply.of_json({key: items[start : start + size]} | more)
