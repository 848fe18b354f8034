"""Plans the replacement of hosts: why each is due, what it keeps, and what it loses."""

from collections.abc import Iterable
from collections.abc import Sequence
from dataclasses import dataclass

from saltext_ec2xacct.ec2 import attachments
from saltext_ec2xacct.ec2 import parts
from saltext_ec2xacct.ec2 import query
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
from saltext_ec2xacct.reconcile.comparison import Wanted
from saltext_ec2xacct.reconcile.differences import Difference

#: An inspection's ``basis``.
_Basis = tuple[Wanted, Lookups] | None


@dataclass(frozen=True)
class Proposal:
    old: Instance
    launch: Launch
    carried: list[Part]
    #: What the old instance has, and its successor lacks because the settings do not state it.
    unstated: list[str]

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
            "not_carried": [*lost, *self.unstated, f"target groups and DNS that name {old.id}"],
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


def _unstated(host: Host, wanted: Wanted, lookups: Lookups) -> list[str]:
    """Name what a successor would lack. Refuse one that would drift into the default VPC."""
    old, request = host.instance, wanted.where_it_is(host.instance).request
    params = request.params
    if "LaunchTemplate" in params:  # It may state any of these.
        return []
    entries = [one.params for one in request.interfaces] or params.get("NetworkInterfaces", [])
    first = params | next((e for e in entries if attachments.requested_place(e) == (0, 0)), {})
    subnet, lost = old.text("subnetId"), list[str]()
    placed = first.keys() & {"SubnetId", "NetworkInterfaceId"}
    if subnet and not placed and not lookups.is_default_subnet(subnet, host.config.where):
        raise succession.Unsafe(
            host.name,
            "Its settings name no subnet, so its successor would be in a default one. To keep its "
            f"place, state subnetid: {subnet}",
        )
    if not first.keys() & {"Groups", "SecurityGroupIds", "SecurityGroups", "NetworkInterfaceId"}:
        lost += (
            f"security group {query.text(group, 'groupId')}"
            for group in old.item.iterfind("groupSet/item")
            if query.text(group, "groupName") != "default"
        )
    if (arn := old.text("iamInstanceProfile/arn")) and "IamInstanceProfile" not in params:
        lost.append(f"instance profile {arn.rpartition('/')[2]}")
    keys = sorted(old.tags.keys() - {"Name", *wanted.tags})
    return [*lost, *(f"tag {key}" for key in keys if not key.startswith("aws:"))]


def of(master: Master, due: Sequence[tuple[Host, _Basis]]) -> list[Proposal | Failure]:
    """Give each host's proposal, or why it is refused. Hosts of one place share their lookups."""
    own_machine = hard_maps.this_machine() if due else set()

    def propose(host: Host, basis: _Basis) -> Proposal | Failure:
        old = host.instance
        if own_machine & {old.id, old.private_ip}:
            return succession.Unsafe(host.name, "It is this master's own instance.")
        try:
            lookups = basis[1] if basis else Lookups(host.config.ours.account(old.region))
            launch, carried = succession.prepare(host, lookups)
            return Proposal(old, launch, carried, _unstated(host, *basis) if basis else [])
        except Failure as error:
            return error

    found: dict[str, Proposal | Failure] = {}
    places: dict[int, list[tuple[Host, _Basis]]] = {}
    for host, basis in due:
        places.setdefault(id(basis and basis[1]), []).append((host, basis))
    fanout.run(
        lambda place: found.update((pair[0].label, propose(*pair)) for pair in place),
        list(places.values()),
        master.config.concurrency,
    )
    return [found[host.label] for host, _ in due]
