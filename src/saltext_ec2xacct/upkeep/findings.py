"""What an audit finds, each kind with the command that settles it."""

import collections
import json
import re
import shlex
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import salt.utils.args

from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.ec2.leftovers import Leftover
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts.minions import Minion
from saltext_ec2xacct.hosts.minions import Minions
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master

#: In the order of the report, which is one in which the commands work.
Kind = Literal[
    "ended",
    "unconfirmed",
    "stale_key",
    "namesake",
    "unfinished",
    "no_key",
    "address",
    "interface",
    "volume",
]
_GROUP_TAGS = ("aws:autoscaling:groupName", marks.PROFILE)


@dataclass(frozen=True)
class Finding:
    kind: Kind
    name: str | None
    #: Of the instance, volume, interface or address.
    id: str | None
    provider: str
    account_id: str | None
    region: str | None
    detail: str
    #: For a shell. None where no command would be both safe and right.
    command: str | None


def _of_instance(kind: Kind, found: Found, detail: str, command: str | None) -> Finding:
    instance = found.instance
    place = (found.aliases[0], instance.account_id, instance.region)
    return Finding(kind, instance.name, instance.id, *place, detail, command)


def _of_record(kind: Kind, record: Record, detail: str, command: str | None) -> Finding:
    place = (record.alias, record.account_id, record.region)
    return Finding(kind, record.name, record.instance_id, *place, detail, command)


def _function(name: str, alias: str, region: str, /, **arguments: str) -> str:
    pairs = [f"{key}={value}" for key, value in arguments.items()]
    return shlex.join(["salt-cloud", "-f", name, alias, *pairs, f"location={region}"])


def _runner(name: str, /, *words: str, **arguments: str) -> str:
    pairs = [f"{key}={_as_text(value)}" for key, value in arguments.items()]
    return shlex.join(["salt-run", name, *map(_as_text, words), *pairs])


def _adoption(found: Found, name: str) -> str:
    aim = {"instance_id": found.instance.id, "location": found.instance.region}
    return _runner("cloud.create", found.aliases[0], name, **aim)


def _as_text(value: str) -> str:
    """Write a value so that salt-run reads it as this one text."""
    if "," in value:
        return json.dumps([value])
    as_is = salt.utils.args.yamlify_arg(value) == value and not re.search("^-|=", value)
    return value if as_is else json.dumps(value)


def _salt_key(option: str, minion_id: str, *more: str) -> str | None:
    """Write a salt-key command, unless it would take the id for a pattern, a list or an option."""
    literal = re.search(r"^-|[*?\[,]", minion_id) is None
    return shlex.join(["salt-key", option, minion_id, *more]) if literal else None


def ended(master: Master, record: Record, target: Target) -> Finding:
    """Describe a recorded host that has ended, and whose destroy is still to finish."""
    has_key = master.keys.holds(record.key_id or "", record.public_key)
    left = f"its minion key {record.key_id}" if has_key else "its launch record"
    fate = "It has ended" if target.instance.id else "Its create made no instance"
    # Not a destroy, which would end whatever is live under the name or id by the time it is run.
    subject = target.instance.id or re.sub(r"([*?\\])", r"\\\1", record.name)
    command = _runner("ec2xacct.audit", provider=target.alias, name=subject) + " prune=True"
    return _of_record("ended", record, f"{fate}, and {left} is left.", command)


def unconfirmed(master: Master, record: Record, reason: str) -> Finding:
    """Describe a record whose instance can be shown neither to live nor to have ended."""
    steps = [shlex.join(["rm", str(master.launches.path(record))])]
    if record.key_id and master.keys.holds(record.key_id, record.public_key):
        steps.insert(0, _salt_key("-d", record.key_id) or "")
    detail = f"{reason} Run the command only if you know that it has ended."
    return _of_record("unconfirmed", record, detail, " && ".join(steps) if all(steps) else None)


def unfinished(master: Master, record: Record, found: Found | None) -> Finding:
    """Describe a create that did not finish. ``found`` is its instance, if EC2 lists one."""
    detail, command = "Its create did not finish.", None
    renamed = found and found.instance.name != record.name
    if record.profile in master.config.opts["profiles"] and not renamed:
        detail += " If it came from a map, apply the map instead."
        command = _runner("ec2xacct.apply", profile=str(record.profile), names=record.name)
    elif found:
        detail += f" No profile describes it, so this adopts it as {record.name}."
        command = _adoption(found, record.name)
    if found:
        return _of_instance("unfinished", found, detail, command)
    return _of_record("unfinished", record, f"{detail} EC2 lists no instance yet.", command)


def no_key(found: Found, minion: Minion) -> Finding:
    """Describe a live instance that has no accepted key."""
    instance, alias = found.instance, found.aliases[0]
    detail = f"No key is accepted for it as {minion.id}."
    command: str | None
    if minion.key != "none":
        detail = f"The key of {minion.id} is {minion.key}."
    if minion.key != "rejected" and minion.id == f"{minion.profile}-{instance.id}":
        command = _runner("ec2xacct.enroll", id=minion.id)
    elif minion.key != "none":
        detail += " Anyone can send a key, so compare its fingerprint with the host's first."
        more = ["--include-rejected"] if minion.key == "rejected" else []
        command = _salt_key("-a", minion.id, *more)
    else:
        detail += " If it should be a minion, deploy Salt with its provider's settings."
        name = f"{alias}-{instance.id}" if instances.is_id(instance.name) else instance.name
        command = f"{_adoption(found, name)} deploy=True"
    return _of_instance("no_key", found, detail, command)


def namesakes(live: Sequence[tuple[Found, Minion]], unique_names: bool) -> Iterator[Finding]:
    """Describe each instance that has the name of one with a better claim to it."""

    def is_in_group(found: Found) -> bool:
        return any(tag in found.instance.tags for tag in _GROUP_TAGS)

    def claim(pair: tuple[Found, Minion]) -> tuple[object, ...]:
        found, minion = pair
        doubts = (not is_in_group(found), minion.key != "accepted", minion.record is None)
        return *doubts, found.instance.created, found.instance.id

    by_name = collections.defaultdict(list)
    for found, _ in sorted(live, key=claim):
        by_name[found.instance.name, None if unique_names else found.aliases[0]].append(found)
    for first, *others in by_name.values():
        for found in others:
            if not is_in_group(found):  # A group's members are meant to share a name.
                instance = found.instance
                aim = {
                    "instance_id": instance.id,
                    "newname": f"{instance.name[:200]}-{instance.id}",
                }
                command = _function("rename", found.aliases[0], instance.region, **aim)
                yield _of_instance("namesake", found, f"{first} has the same name.", command)


def stale_keys(
    master: Master,
    minions: Minions,
    listed: Sequence[tuple[Found, Minion]],
    gone: Collection[Record],
) -> Iterator[Finding]:
    """Describe the accepted keys that no record holds, and that only an ended host accounts for.

    ``listed`` must be of every account, and ``gone`` has the records of hosts that have ended.
    """
    candidates: dict[str, tuple[str, str | None, str, str | None, str | None]] = {}
    enabled = [provider.alias for provider in master.config.enabled]
    for name, entry in minions.index.items():
        if entry.get("driver") == DRIVER and (alias := entry.get("provider")) in enabled:
            minion_id = minions.id_by_name(name, alias, minions.indexed_profile(name, [alias]))
            candidates[minion_id] = (name, None, alias, None, None)
    for record in gone:
        place = (record.alias, record.account_id, record.region)
        candidates[record.key_id or record.name] = (record.name, record.instance_id, *place)
    for found, minion in listed:
        instance = found.instance
        place = (found.aliases[0], instance.account_id, instance.region)
        candidates[minion.id] = (instance.name, instance.id, *place)
    gone_paths = set(map(master.launches.path, gone))
    in_use = {minion.id for found, minion in listed if found.instance.live}
    suspects = candidates.keys() & minions.accepted - in_use
    for record in minions.records:
        if record.key_id in suspects and master.launches.path(record) not in gone_paths:
            suspects.discard(record.key_id)
    for minion_id in suspects:
        if not minions.is_recorded(minion_id):
            detail = (
                f"No live instance goes by the accepted key {minion_id}, and no record shows whose "
                "key it is. Check that no other machine uses it."
            )
            yield Finding("stale_key", *candidates[minion_id], detail, _salt_key("-d", minion_id))


def leftover(account: Account, item: Leftover, host: str | None) -> Finding:
    """Describe a volume, an interface or an address that nothing uses."""
    detail, region = f"Nothing uses it ({item.description}).", account.region

    def aws(operation: str, option: str, value: str) -> str:
        return shlex.join(["aws", "ec2", operation, option, value, "--region", region])

    if item.kind == "volume":
        detail += " The command deletes its data for good."
        command = _function("delete_volume", account.alias, region, volume_id=item.id)
    elif item.kind == "interface":
        command = aws("delete-network-interface", "--network-interface-id", item.id)
    else:
        command = aws("release-address", "--allocation-id", item.id)
        if item.association_id:
            freeing = aws("disassociate-address", "--association-id", item.association_id)
            command = f"{freeing} && {command}"
    place = (account.alias, account.known_id, region)
    return Finding(item.kind, host, item.id, *place, detail, command)
