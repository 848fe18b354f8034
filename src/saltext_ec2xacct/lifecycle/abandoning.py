"""Leaves a half-replaced host with one instance, for a destroy to end. No carried part is lost."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import moving
from saltext_ec2xacct.ec2.addresses import Address
from saltext_ec2xacct.ec2.parts import Part
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.lifecycle import giving_back
from saltext_ec2xacct.lifecycle import handover
from saltext_ec2xacct.lifecycle.changeover import Changeover
from saltext_ec2xacct.master.master import Master

_KINDS = {"vol": "volumes", "eni": "interfaces", "eipalloc": "eips", "snap": "snapshots"}


def run(master: Master, host: Host) -> tuple[Host, list[Part]]:
    """End a host's second instance. Give the host to destroy, and what outlives it."""
    record = master.records.of_instance(host.instance)
    if record is None and host.record and host.record.instance_id:
        since = master.records.get(host.record.id)
        if since and since.phase != "destroyed" and since.instance_id:
            raise Failure(f"{since.name} has just become {since.instance_id}, and is left alone.")
    if record is None or record.replacement is None:
        return host, []
    state, account = record.replacement, master.config.providers[host.alias].account(record.region)
    change = Changeover(master, host.config, account, record, state)
    old, successor = instances.by_id(account, state.old_instance_id), change.successor()
    live = [instance for instance in (old, successor) if instance and instance.live]
    # A destroy by instance id, or of an instance that has ended, must not end the other instance.
    if any(one.id != host.instance.id for one in live) and not (
        host.label == record.name and host.instance.live
    ):
        raise Failure(
            f"{join.half_replaced(record)} To end both its instances, destroy it by name."
        )
    if host.config.stack not in (None, record.stack):
        raise Failure(f"{record.name} has just left stack {host.config.stack}, and is left alone.")
    for instance in live:
        if instances.protection(account, instance.id) == "true":
            raise Failure(f"{record.name}, {instance}, is protected from termination.")
    for instance in live:
        moving.keep_all(account, instance)
    remaining = [*state.parts, *map(Part, change.snapshots())]
    # Once committed, the carried parts may bear the successor's mark. Undoing the successor's
    # launch would delete them, so the successor is kept for the destroy.
    if state.stage == "committed":
        last = successor
        handover.cancel_old_request(change)
        if old and old.live:
            instances.change_state(account, "TerminateInstances", old.id)
    else:
        last = old
        giving_back.turn_back(change)
        change.save()
        giving_back.end_successor(change)
    last = last or dataclasses.replace(
        host.instance, id=str(record.instance_id), state="terminated"
    )
    change.close(last)
    destroyed = dataclasses.replace(host, found=Found(last, [host.alias]))
    return destroyed, remaining


def with_remaining(result: dict[str, Any], remaining: Sequence[Part]) -> dict[str, Any]:
    """Add to a destroy's result what its instance did not hold, and so did not name."""
    named, result = repr(result), dict(result)
    for one in (one for one in remaining if one.id not in named):
        key = f"remaining_{_KINDS[one.id.partition('-')[0]]}"
        entry = Address(one.id, one.public_ip).as_result() if one.public_ip else one.id
        result[key] = [*result.get(key, ()), entry]
    return result
