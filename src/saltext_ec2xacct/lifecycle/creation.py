"""Checks every host that a command would create, so that it can be refused whole."""

import collections
import logging
import re
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass

from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import scripted
from saltext_ec2xacct.ec2 import request
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import ownership
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Create
from saltext_ec2xacct.lifecycle import validation
from saltext_ec2xacct.lifecycle.validation import Checked
from saltext_ec2xacct.master.master import Master

log = logging.getLogger(__name__)


class Refused(ConfigError):
    """Some hosts cannot be created, and so none is."""

    def __init__(self, problems: dict[str, str], doing: str = "created") -> None:
        super().__init__("\n".join([*once_each(problems.values()), f"Nothing was {doing}."]))
        #: By host.
        self.problems = problems


@dataclass(frozen=True)
class Launch:
    """A host whose name was found free, and what it is to be."""

    account_id: str | None
    region: str
    size: str | None
    #: The image's id, or the instance's if one is adopted.
    image: str | None
    #: The names resolved so far in its account and region.
    lookups: Lookups
    #: The name's launches on record at the time. Any other is a run's that got in between.
    tokens: frozenset[str]


@dataclass(frozen=True)
class Taken:
    """A name that a live instance has."""

    found: Found
    #: Whether that instance is in the host's own provider.
    here: bool

    def __str__(self) -> str:
        name = self.found.instance.name
        if self.here:
            return f"{name} already exists: {self.found}."
        return f"{name} already exists in another provider: the name is taken by {self.found}."


@dataclass(frozen=True)
class Plan:
    launches: dict[str, Launch]
    taken: dict[str, Taken]


def plan(master: Master, create: Create, readopt: bool = False) -> Plan:
    """Find which names are free, and check those hosts and resolve the names in their settings.

    With ``readopt``, a name is not taken by the very instance that its host is to adopt.
    """
    ours = [host for host in create.hosts if host.provider]
    # Waits for any create that is under way, whose instance EC2 may not list yet.
    with master.locks.names(host.name for host in ours):
        taken, listing = existing(master, create.hosts)
        tokens = {host.name: recorded_tokens(master, host.name) for host in ours}
    for host in ours if readopt else ():
        if host.name in taken and taken[host.name].found.instance.id == host.vm.get("instance_id"):
            del taken[host.name]
    free = [host for host in ours if host.name not in taken]
    launches, problems = prepare(master, free, tokens, bool(listing.misses), create.rehearsal)
    if problems:
        raise Refused({h.name: str(problems[h.name]) for h in free if h.name in problems})
    return Plan({host.name: launches[host.name] for host in free}, taken)


def prepare(
    master: Master,
    free: Sequence[HostConfig],
    tokens: Mapping[str, frozenset[str]],
    doubtful: bool,
    rehearsal: bool,
) -> tuple[dict[str, Launch], dict[str, Failure]]:
    """Check hosts whose names are free, and give each one's launch or its problem.

    ``doubtful`` says that some provider could not be asked for those names.
    """
    checked, problems = _check(master, free, doubtful)
    by_place = collections.defaultdict(list)
    for host in free:
        if host.name in checked:
            by_place[host.ours.alias, host.region].append(host)
    launches = {}

    def resolve(hosts: list[HostConfig]) -> None:
        lookups = Lookups(hosts[0].ours.account(hosts[0].region))
        account_id, region = lookups.account.find_id(), lookups.account.region
        for number, host in enumerate(hosts):
            try:
                image = _resolve(checked[host.name], lookups, rehearsal)
            except Failure as error:
                problems[host.name] = error
                if not isinstance(error, ConfigError):  # The others would only wait as long.
                    problems.update((other.name, error) for other in hosts[number:])
                    return
            else:
                size = checked[host.name].spec.option("InstanceType")
                launch = Launch(account_id, region, size, image, lookups, tokens[host.name])
                launches[host.name] = launch

    for failure in fanout.run(resolve, list(by_place.values()), master.config.concurrency):
        if failure:
            raise failure
    return launches, problems


def recorded_tokens(master: Master, name: str) -> frozenset[str]:
    return frozenset(record.token for record in master.launches.named(name))


def existing(master: Master, hosts: Sequence[HostConfig]) -> tuple[dict[str, Taken], Survey]:
    """Find the names that are taken. The survey tells which providers did not answer."""
    listing = listing_for(master, hosts)
    search.require_listed(listing, search.regions_of(hosts), "created")
    taken = {host.name: found for host in hosts if (found := holder(master, host, listing))}
    for name, own in taken.items():
        record = master.launches.of_instance(own.found.instance)
        if not own.here:
            log.warning("%s is not created: that name is taken by %s.", name, own.found)
        elif record and not record.finished:
            log.warning(
                "%s exists, but its create did not finish: %s. ec2xacct.apply finishes it.",
                name,
                own.found,
            )
    return taken, listing


def listing_for(master: Master, hosts: Sequence[HostConfig], detail: bool = False) -> Survey:
    """Ask for these hosts' names wherever an instance would stand in their way."""
    config = master.config
    launching, usual = search.regions_of(hosts), config.usual_regions()
    unique = config.option("unique_names", True)
    asked = None if unique else [p for p in config.enabled if p.alias in launching]
    also = {a: [*launching.get(a, ()), *usual.get(a, ())] for a in launching | usual}
    return search.find(config, [host.name for host in hosts], asked, also=also, detail=detail)


def holder(master: Master, host: HostConfig, listing: Survey) -> Taken | None:
    """Find the live instance that has a host's name, in the listing or too new for it."""
    alias = host.ours.alias if host.provider else None
    candidates = listing.live(host.name, alias)
    if not candidates and master.config.option("unique_names", True):
        candidates = listing.live(host.name)
    found = (
        candidates[0]
        if candidates
        else not_listed_yet(master, host.name, alias, host.region if alias else None)
    )
    return Taken(found, here=alias in found.aliases) if found else None


def not_listed_yet(
    master: Master, name: str, alias: str | None, region: str | None = None
) -> Found | None:
    """Find an instance that has just taken a name. ``region`` is where a create is to launch."""
    unique = master.config.option("unique_names", True)
    for record in master.launches.named(name):
        here = record.alias == alias
        if not record.recent or record.slot or not (here or unique):
            continue
        if here and record.instance_id is None and record.region == region:
            continue  # The create reuses its client token, so EC2 cannot make a second.
        try:
            target = recorded.locate(master.config, record)
        except recorded.Unconfirmed:
            continue
        if target.instance.live and target.instance.name == name:
            return Found(target.instance, [target.alias])
    return None


def _check(
    master: Master, hosts: Sequence[HostConfig], doubtful: bool
) -> tuple[dict[str, Checked], dict[str, Failure]]:
    checked, problems, warnings = {}, {}, list[str]()
    # In a map with make_master, the keys are for the new master.
    for_this_master = not any(host.vm.get("make_master") is True for host in hosts)
    for host in hosts:
        try:
            result = validation.check(host, warnings)
            if result.deploy and not for_this_master:
                raise ConfigError(
                    f"{host.where}: a map with make_master gives the new master each host's key "
                    "beforehand, so all of its hosts need deploy_method: ssh."
                )
            if (result.login.deploy or result.deploy) and for_this_master:
                ownership.check_replaceable(master, host, result.spec.adopt, doubtful)
            checked[host.name] = result
        except Failure as error:
            problems[host.name] = error
    for warning in once_each(warnings):
        log.warning("%s", warning)
    return checked, problems


def _resolve(checked: Checked, lookups: Lookups, rehearsal: bool) -> str | None:
    spec = checked.spec
    if rehearsal:
        scripted.check_platform(checked.deploy, spec, lookups)
    if spec.adopt:
        return spec.adopt
    resolved, login = request.resolve(spec, lookups), checked.login
    if login.deploy and login.ssh_interface == "public_ips" and resolved.public_address is False:
        raise ConfigError(
            f"{spec.where} gets no public address, and its deploy needs one. If this master can "
            "reach the subnet, set ssh_interface: private_ips; if not, deploy_method: userdata."
        )
    image: str | None = resolved.params.get("ImageId")
    if image and rehearsal:
        try:
            lookups.root_device(image, f"{spec.where}: image")
        except AwsError as error:
            if not error.denied:
                raise
            log.warning("The check of the image is skipped: %s", error)
    return image


def once_each(messages: Iterable[str]) -> list[str]:
    """Tell a profile's mistake for the first of its hosts only."""
    first: dict[str, str] = {}
    for message in messages:
        first.setdefault(re.sub(r"^(Profile '.*?') \(.*?\)", r"\1", message), message)
    return list(first.values())
