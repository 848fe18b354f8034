"""Plans the replacement of hosts: why each is due, what it keeps, and what it loses."""

from collections.abc import Iterable
from collections.abc import Sequence
from dataclasses import dataclass

from saltext_ec2xacct.ec2 import attachments
from saltext_ec2xacct.ec2 import parts
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.ec2.parts import Part
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.lifecycle import succession
from saltext_ec2xacct.lifecycle.creation import Launch
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile.differences import Difference


@dataclass(frozen=True)
class Proposal:
    old: Instance
    launch: Launch
    carried: list[Part]

    def row(self) -> dict[str, object]:
        old, held = self.old, attachments.of(self.old)
        lost = [f"root disk {one.id}" for one in held if one.primary and isinstance(one.place, str)]
        lost.append(f"private address {old.private_ip}")
        if old.public_ip and old.public_ip not in (part.public_ip for part in self.carried):
            lost.append(f"public address {old.public_ip}")
        return {
            "old_id": old.id,
            "size": self.launch.size,
            "image": self.launch.image,
            "carried": [str(part) for part in self.carried],
            "not_carried": [*lost, f"target groups and DNS that name {old.id}"],
        }


def outlasting(instance: Instance, differences: Iterable[Difference]) -> list[Difference]:
    """Pick the differences in the parts that a successor takes over, and so would have too."""
    carried = parts.attached(instance)
    ids = [part.id for part in carried]
    labels = tuple(
        f"volume {part.device} " if part.device else f"interface {part.index} " for part in carried
    )
    return [d for d in differences if f"{d.setting} ".startswith(labels) or d.new in ids]


def reasons(instance: Instance, differences: Sequence[Difference]) -> list[Difference]:
    """Pick the differences that only a new instance settles."""
    kept = outlasting(instance, differences)
    return [d for d in differences if d.how == "new_instance" and d not in kept]


def of(master: Master, due: Sequence[tuple[Host, Lookups | None]]) -> list[Proposal | Failure]:
    """Give each host's proposal, or why it is refused. Hosts of one place share their lookups."""
    own_machine = hard_maps.this_machine() if due else set()

    def propose(host: Host, lookups: Lookups | None) -> Proposal | Failure:
        old = host.instance
        if own_machine & {old.id, old.private_ip}:
            return succession.Unsafe(host.name, "It is this master's own instance.")
        try:
            lookups = lookups or Lookups(host.config.ours.account(old.region))
            return Proposal(old, *succession.prepare(host, lookups))
        except Failure as error:
            return error

    found: dict[str, Proposal | Failure] = {}
    places: dict[int, list[tuple[Host, Lookups | None]]] = {}
    for host, lookups in due:
        places.setdefault(id(lookups), []).append((host, lookups))
    fanout.run(
        lambda place: found.update((pair[0].label, propose(*pair)) for pair in place),
        list(places.values()),
        master.config.concurrency,
    )
    return [found[host.label] for host, _ in due]
