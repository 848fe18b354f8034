"""AWS Organizations, where moto differs. moto stores it; build one with ``AwsSandbox.client``.

An account that is created with an address such as ``111122223333@example.com`` gets that id.
"""

import re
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


def answer(request: Request, world: World) -> Reply | None:
    """None leaves the request to moto."""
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
    if request.account not in (store.account_id, *(one.account.id for one in store.admins)):
        raise Refusal(
            "AccessDeniedException", "You don't have permissions to access this resource."
        )
    return _page(request, _items(request, store), world.habits.empty_pages)


def _stores() -> Any:
    from moto.organizations.models import organizations_backends

    return organizations_backends


def _joined(request: Request) -> Any:
    """The store of the organisation that the caller is in, if any."""
    stores = (backend.store("organizations", one, request.caller.partition) for one in [*_stores()])
    return next((one for one in stores if request.account in (a.id for a in one.accounts)), None)


def _create_account(request: Request) -> Reply:
    store = backend.store("organizations", request.account, request.caller.partition)
    reply = backend.forward(request)
    chosen = re.match("[0-9]{12}(?=@)", request.params.get("Email", ""))
    if chosen and reply.outcome == "ok":
        made = store.accounts[-1]
        _stores().master_accounts[chosen[0]] = _stores().master_accounts.pop(made.id)
        made.id = chosen[0]
        return Reply.of_json(made.create_account_status)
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
        return [one.describe()["OrganizationalUnit"] for one in store.ou if one.parent_id == parent]
    accounts = (one.describe() for one in store.accounts if parent in (None, one.parent_id))
    # AWS is retiring Status in favour of State.
    return [{key: value for key, value in one.items() if key != "Status"} for one in accounts]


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
