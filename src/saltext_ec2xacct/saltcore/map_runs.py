"""Plans and carries out a map, whose hosts may be of several drivers."""

from collections.abc import Sequence

from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.lifecycle.creation import Plan
from saltext_ec2xacct.lifecycle.creation import Taken
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.saltcore import creating
from saltext_ec2xacct.saltcore import destroying
from saltext_ec2xacct.saltcore import maps
from saltext_ec2xacct.saltcore import selection
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.command import local_failures
from saltext_ec2xacct.saltcore.creating import Order


class PlannedMap(Data):
    """Core's account of what a map will do, with the plan behind it."""

    plan: Plan
    strays: list[Target]


def map_data(command: Command, cached: bool) -> Data:
    """Plan a map. Core merges each host's settings, and plans for the other drivers."""
    opts, whole = command.opts, maps.whole(command)
    maps.chosen_names(command, whole)
    rendered = dict(command.mapper.rendered_map)
    mapped = maps.hosts_of(command, rendered)
    for entries in rendered.values():
        for host in (host for host in mapped if "provider" in entries.get(host.key, ())):
            entries[host.key] = {**entries[host.key], "provider": host.vm["provider"]}
    listing = command.others().map_providers_parallel
    view = command.view(rendered_map=rendered, map_providers_parallel=listing)
    planned = PlannedMap(command.original(view, cached))
    planned.strays = []
    if opts.get("hard"):
        with local_failures():
            planned.strays = hard_maps.strays(command.master, whole, search.regions_of(mapped))
    wanted = [HostConfig(command.config, key, vm) for key, vm in planned["create"].items()]
    planned.plan = creating.prepare(command, wanted)
    for host in wanted:
        if host.name in planned.plan.taken:
            planned.setdefault("existing", {})[host.key] = planned["create"].pop(host.key)
        elif launch := planned.plan.launches.get(host.name):
            place = [host.ours.alias, launch.account_id, launch.region]
            command.job.details[str(host.key)] = [host.name, *place, launch.size, launch.image]
    for target in planned.strays:
        planned["destroy"].add(_stray_key(target))
        command.job.details[str(_stray_key(target))] = selection.details(target)
    return planned


def _stray_key(target: Target) -> tuple[str, str, str]:
    return target.alias, DRIVER, target.key


def run_map(command: Command, dmap: Data) -> Data:
    """Carry a map out. Core orders the hosts and sets up any new master; the creates are ours."""
    config = command.config
    wanted = {key: HostConfig(config, key, vm) for key, vm in dmap["create"].items()}
    plan = dmap.plan if isinstance(dmap, PlannedMap) else Plan({}, {})
    if any(host.provider and host.name not in plan.launches for host in wanted.values()):
        plan = creating.prepare(command, list(wanted.values()))
    doomed = set(dmap.get("destroy", ()))
    strays = [target for target in getattr(dmap, "strays", ()) if _stray_key(target) in doomed]
    foreign_strays = {key for key in doomed if key[1] != DRIVER}
    elsewhere: Data = {n: {"Message": str(t)} for n, t in plan.taken.items() if not t.here}
    if not (strays or command.job.test or any(host.provider for host in wanted.values())):
        return elsewhere | dict(
            command.original(command.others(), {**dmap, "destroy": foreign_strays})
        )
    orders: list[Order] = []
    new_master: list[Data] = []

    def collect(vm: Data, local_master: bool = True) -> object:
        key = next(key for key, own in dmap["create"].items() if own is vm)
        requires = [str(name) for name in as_names(vm.get("requires"))]
        order = Order(HostConfig(config, key, vm), local_master, requires)
        if vm.get("make_master") is not True or new_master:
            orders.append(order)
            return {}
        new_master.append(vm)  # The rest need its address, so it comes first.
        result = creating.run_alone(command, plan, order)
        if isinstance(result, Taken):
            raise Failure(f"{result} Nothing was created.")
        return result | ({"deploy_kwargs": {"host": key}} if command.job.test else {})

    view = command.view(opts={**command.opts, "parallel": False}, create=collect)
    results = elsewhere | dict(command.original(view, {**dmap, "destroy": ()}))
    ended = _end_strays(command, strays, foreign_strays) if command.workers else {}
    outcomes = creating.run(command, plan, orders)
    for order in orders:
        results[order.host.key] = creating.shown(
            command, outcomes[str(order.host.key)], bool(command.workers)
        )
    return results | (ended if command.workers else _end_strays(command, strays, foreign_strays))


def _end_strays(
    command: Command, ours: Sequence[Target], foreign: set[tuple[str, str, str]]
) -> Data:
    results, _ = destroying.run(command, ours)
    ended: Data = {_stray_key(t): {t.alias: {DRIVER: {t.key: results[t.key]}}} for t in ours}
    for key in foreign:
        rehearsed = {"test": True, "would": "destroy"}
        ended[key] = rehearsed if command.job.test else command.others().destroy(key)
    return ended
