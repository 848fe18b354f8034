"""Finishes the destroy of recorded hosts that have ended."""

from collections.abc import Sequence

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.lifecycle import destroy
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.upkeep import filters
from saltext_ec2xacct.upkeep import spread


def run(
    master: Master, ended: Sequence[tuple[Record, Target]], test: bool
) -> list[dict[str, object]]:
    """Give a row for each host. Its destroy confirms the end again, once it holds the name."""
    ended = sorted(ended, key=lambda pair: (pair[1].alias, pair[0].region, pair[0].name))
    targets = [target for _, target in ended]
    spot_requests = {target.instance: record.spot_request_id for record, target in ended}

    def finish(target: Target) -> dict[str, object]:
        listed = target.instance.text("spotInstanceRequestId")
        if request_id := listed or spot_requests[target.instance]:
            _refuse_if_relaunched(master, target, request_id)
        if test:
            return {"result": "would prune"}
        destroyed = destroy.run(master, target, recorded_key_only=True)
        if destroyed.unfinished:
            raise Failure(destroyed.unfinished)
        kept = ("released_eips", "remaining_eips", "remaining_volumes", "remaining_interfaces")
        return {"result": "pruned"} | {k: v for k, v in destroyed.result.items() if k in kept}

    rows = []
    outcomes = spread.run(finish, targets, master.config.concurrency)
    for target, outcome in zip(targets, outcomes, strict=True):
        row = filters.identity(target.alias, target.instance) | {"name": target.key, "reason": None}
        failed = {"result": "failed", "reason": str(outcome)}
        rows.append(row | (failed if isinstance(outcome, Failure) else outcome))
    return rows


def _refuse_if_relaunched(master: Master, target: Target, request_id: str) -> None:
    """Spare a spot request's new instance: if it is stopped, to cancel the request ends it."""
    account = master.config.providers[target.alias].account(target.instance.region)
    for instance in instances.search(
        account, query.exactly("spot-instance-request-id", request_id)
    ):
        if instance.live and instance.text("spotInstanceRequestId") == request_id:
            raise Failure(f"Its spot request {request_id} has launched {instance}, so it is left.")
