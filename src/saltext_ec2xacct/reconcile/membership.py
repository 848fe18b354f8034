"""Which stack a host is in, and how it comes into the one that a command names."""

import re

from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.reconcile.differences import Difference


def stack_name(value: object) -> str | None:
    if value is None:
        return None
    name = values.word(value, "stack")
    if not re.fullmatch(r"\w[\w./-]{0,127}", name):
        raise ConfigError(
            f"stack: {name!r} is not one stack's name. Use up to 128 letters, digits and _ . / -"
        )
    return name


def differences(host: Host) -> list[Difference]:
    """Give the change of stack that the command asks of a host that exists."""
    old, new = host.stack, host.config.stack
    if new in (None, old):
        return []
    note = "A host changes stack only with adopt=True." if old else ""
    return [Difference("stack", old, new, "in_place", note)]


def objection(host: Host) -> str:
    """Say why a host may not come into the command's stack without ``adopt=True``."""
    wanted, current = host.config.stack, host.stack
    if wanted and not host.record and (adopted := host.config.layered.get("instance_id")):
        current = next((record.stack for record in host.sources.records.find(str(adopted))), None)
    if wanted is None or current in (None, wanted):
        return ""
    return f"{host.name} is in stack {current}. To move it to {wanted}, apply with adopt=True."


def write(master: Master, host: Host) -> None:
    """Note the command's stack in the record of a host that is ours, while its name is held."""
    record = host.record or Record.of(host.instance, host.alias, host.owner)
    record.name, record.stack = host.instance.name, host.config.stack
    master.records.write(record)
