"""``salt-run ec2xacct.plan``: how each host stands beside its settings. Changes nothing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field
from typing import Literal

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config import cloud_files
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2.details import Details
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.lifecycle import creation
from saltext_ec2xacct.lifecycle import validation
from saltext_ec2xacct.lifecycle.creation import Launch
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import hard_maps
from saltext_ec2xacct.reconcile import selection
from saltext_ec2xacct.reconcile.comparison import Comparison
from saltext_ec2xacct.reconcile.comparison import Wanted
from saltext_ec2xacct.reconcile.differences import Difference

log = logging.getLogger(__name__)

Status = Literal["create", "as_configured", "unfinished", "differs", "failed"]


@dataclass
class HostPlan:
    host: HostConfig
    #: For a host to create.
    launch: Launch | None = None
    #: For a host that exists.
    instance: Instance | None = None
    #: Whether the instance has this master's token or record.
    ours: bool = True
    unfinished: bool = False
    wanted: Wanted | None = None
    lookups: Lookups | None = None
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    #: Whether the error is a mistake in its settings.
    invalid: bool = False

    @property
    def status(self) -> Status:
        if self.error:
            return "failed"
        if self.launch:
            return "create"
        if self.unfinished:
            return "unfinished"
        return "differs" if self.differences else "as_configured"

    def fail(self, error: Failure) -> None:
        self.error, self.invalid = str(error), isinstance(error, ConfigError)

    def row(self) -> dict[str, object]:
        subject = self.instance or self.launch
        return {
            "name": self.host.name,
            "status": self.status,
            "profile": self.host.vm.get("profile"),
            "provider": self.host.ours.alias,
            "account_id": subject and subject.account_id,
            "region": subject and subject.region,
            "id": self.instance and self.instance.id,
            "state": self.instance and self.instance.state,
            "size": subject and subject.size,
            "image": subject and subject.image,
            "ours": self.ours,
            "differences": [difference.row() for difference in self.differences],
            "notes": self.notes,
            "error": self.error,
        }


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    hard = values.boolean(args["hard"], "hard")
    master, chosen = Master.of(cloud.config), selection.of_arguments(cloud.config, args)
    strays = []
    if hard:
        if chosen.rendered is None:
            raise ConfigError("hard=True needs map=FILE.")
        aliases = {host.ours.alias for host in chosen.hosts}
        strays = hard_maps.strays(master, chosen.rendered, aliases)
    plans = make(master, chosen.hosts)
    pending = any(plan.status not in ("as_configured", "failed") for plan in plans)
    return {
        "hosts": [plan.row() for plan in plans],
        "destroy": [
            {
                "name": target.instance.name,
                "provider": target.alias,
                "account_id": target.instance.account_id,
                "region": target.instance.region,
                "id": target.instance.id,
            }
            for target in strays
        ],
        "changes": pending or bool(strays),
        "retcode": int(any(plan.error for plan in plans)),
    }


def make(master: Master, hosts: Sequence[HostConfig], rehearsal: bool = True) -> list[HostPlan]:
    """Plan these hosts. ``rehearsal`` also checks what a create leaves to its launch."""
    plans = [HostPlan(host) for host in hosts]
    # Waits for any create that is under way, which would otherwise look unfinished or missing.
    with master.locks.names(host.name for host in hosts):
        listing = creation.listing_for(master, hosts, detail=True)
        for plan in plans:
            try:
                _locate(master, plan, listing)
            except Failure as error:
                plan.error = str(error)
        free = [plan for plan in plans if not (plan.instance or plan.error)]
        tokens = {p.host.name: creation.recorded_tokens(master, p.host.name) for p in free}
    search.warn_of_unused(listing, {host.ours.alias for host in hosts})
    if free:
        _plan_launches(master, free, tokens, bool(listing.misses), rehearsal)
    _compare_all(master, [plan for plan in plans if plan.instance and not plan.error])
    return plans


def _locate(master: Master, plan: HostPlan, listing: Survey) -> None:
    """Find the host's one instance, if it has any, and whether that is ours."""
    host, alias = plan.host, plan.host.ours.alias
    search.refuse(listing.missed([alias]))
    if len(namesakes := listing.live(host.name, alias)) > 1:
        raise Failure(
            f"{host.name} is the name of {len(namesakes)} live instances: "
            f"{', '.join(str(found.instance) for found in namesakes)}. Rename or destroy all but "
            "one."
        )
    if (taken := creation.holder(master, host, listing)) is None:
        return
    if not taken.here:
        raise Failure(str(taken))
    instance = plan.instance = taken.found.instance
    record = master.launches.of_instance(instance)
    launched = instance.client_token.startswith(master.launches.token_prefix)
    plan.ours = launched or bool(record and record.managed)
    plan.unfinished = bool(record and not record.finished)
    others = (found for found in listing.live(host.name) if found.instance.id != instance.id)
    plan.notes += (f"{found} has the same name." for found in others)


def _plan_launches(
    master: Master,
    free: list[HostPlan],
    tokens: dict[str, frozenset[str]],
    doubtful: bool,
    rehearsal: bool,
) -> None:
    elsewhere = cloud_files.names_in_other_drivers(master.config)
    for plan in free:
        name = plan.host.name
        if name in elsewhere:
            plan.error = f"{name} already exists under {elsewhere[name]}."
        elif plan.host.vm.get("make_master") is True:
            plan.fail(ConfigError(f"{plan.host.where} has make_master. Create it with salt-cloud."))
    hosts = [plan.host for plan in free if not plan.error]
    launches, problems = creation.prepare(master, hosts, tokens, doubtful, rehearsal)
    for plan in free:
        plan.launch = launches.get(plan.host.name)
        if problem := problems.get(plan.host.name):
            plan.fail(problem)


def _compare_all(master: Master, plans: Sequence[HostPlan]) -> None:
    places: dict[tuple[str, str], _Place] = {}
    specs = _Specs()
    for plan in plans:
        assert plan.instance
        host, region = plan.host, plan.instance.region
        try:
            spec = specs.of(host)
            if host.region != region:  # Its settings mean nothing where it is now.
                plan.differences = [Difference("location", region, host.region)]
                continue
        except Failure as error:
            plan.fail(error)
            continue
        if (host.ours.alias, region) not in places:
            places[host.ours.alias, region] = _Place(master, Lookups(host.ours.account(region)))
        places[host.ours.alias, region].add(plan, plan.instance, spec)
    for warning in creation.once_each(specs.warnings):
        log.warning("%s", warning)
    concurrency = master.config.concurrency
    protected = [(place, host) for place in places.values() for host in place.protected]
    fanout.run(lambda pair: pair[0].read_protection(pair[1]), protected, concurrency)
    fanout.run(_Place.compare, list(places.values()), concurrency)


class _Specs:
    """Reads settings as a create does, and once for all the hosts that differ only in name."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._specs: dict[str, Spec] = {}

    def of(self, host: HostConfig) -> Spec:
        values.refuse_oversize(host.vm, host.where)
        key = repr(host.vm | {"name": None})
        if key not in self._specs:
            warnings: list[str] = []
            self._specs[key] = validation.check(host, warnings).spec
            self.warnings += warnings
        return self._specs[key]


class _Place:
    """The hosts of one provider and region, which share their lookups."""

    def __init__(self, master: Master, lookups: Lookups) -> None:
        self._master, self._lookups = master, lookups
        self._hosts: list[tuple[HostPlan, Instance, Spec]] = []
        self._details = Details(lookups.account)
        self._wanted: dict[int, Wanted] = {}
        #: Once the account has failed, each further host would only wait as long.
        self._failure: Failure | None = None

    def add(self, plan: HostPlan, instance: Instance, spec: Spec) -> None:
        self._hosts.append((plan, instance, spec))
        self._details.expect(instance)

    @property
    def protected(self) -> list[Instance]:
        """The instances whose termination protection is stated."""
        return [i for _, i, spec in self._hosts if spec.option("DisableApiTermination") is not None]

    def read_protection(self, instance: Instance) -> None:
        """Read it ahead, beside the others. After a failure, the comparison asks again."""
        if self._failure is None:
            try:
                self._details.is_protected(instance.id)
            except Failure as error:
                self._failure = error if error.transient else None

    def compare(self) -> None:
        for plan, instance, spec in self._hosts:
            try:
                if self._failure:
                    raise self._failure
                if id(spec) not in self._wanted:
                    self._wanted[id(spec)] = Wanted.of(spec, self._lookups)
                plan.wanted, plan.lookups = self._wanted[id(spec)], self._lookups
                comparison = Comparison(
                    plan.wanted, instance, self._lookups, self._details, self._master.launches
                )
                plan.differences = comparison.differences()
                plan.notes += comparison.notes
            except Failure as error:
                plan.fail(error)
                self._failure = error if error.transient else None
