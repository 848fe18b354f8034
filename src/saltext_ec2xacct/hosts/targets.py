"""Resolves each name of an action to exactly one host, or refuses the whole command."""

import logging
import shlex
from collections.abc import Collection
from collections.abc import Sequence
from dataclasses import dataclass

from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import survey
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.hosts.host import Sources
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.master.records import Record

log = logging.getLogger(__name__)

_READING = ("avail_", "describe_", "get_", "list_", "show_", "ssm_describe_")
#: The settings of a map's entry that bear on a destroy.
_DESTROY_SETTINGS = ("minion", "domain", "use_fqdn", "release_eips_on_destroy")


def changes_something(function: str) -> bool:
    """Tell from its name whether a driver's function is more than a read."""
    return not function.startswith(_READING) and function not in ("volume_list", "whoami")


@dataclass(frozen=True)
class Action:
    """An action, such as ``destroy`` or ``stop``, on instances that exist."""

    name: str
    #: Names or ids to seek in every provider, or hosts whose provider alone may be touched.
    subjects: Sequence[str | HostConfig]
    #: The id that the instance must have as well.
    instance_id: str | None = None
    #: The names that another driver has, and that therefore need not be found in EC2.
    foreign: Collection[str] = ()


def of_action(master: Master, action: Action) -> list[Host]:
    """Ask every provider, and give a host for each subject that exists.

    A destroy also gets each host of those names that has ended and is still on record.
    """
    configs = [subject for subject in action.subjects if isinstance(subject, HostConfig)]
    bare = [subject for subject in action.subjects if isinstance(subject, str)]
    regions = search.regions_of(configs)
    for alias in regions:
        # This raises for a disabled provider, which the search would silently leave out.
        master.config.providers[alias].account()
    names = [*bare, *(config.name for config in configs)]
    listing = search.find(master.config, names, also=regions, detail=action.name != "destroy")
    reading = not changes_something(action.name)
    unsettled = [n for n in bare if n not in action.foreign and not (reading and listing.live(n))]
    if unsettled:
        require_all_listed(listing, action.name, unsettled)
    if bare:
        for message in survey.describe(listing.misses):
            log.warning("%s It may hold a namesake.", message)
    else:
        search.require_listed(listing, regions, "done")
    return _choose(master, action, listing, () if master.config.location_moved else set(names))


def in_provider(
    master: Master, provider: Provider, action: Action, regions: Collection[str] = ()
) -> Host:
    """Ask one provider alone for the action's one name or id."""
    name = str(action.subjects[0])
    listing = search.find(master.config, [name], [provider], only=regions, detail=True)
    search.refuse(listing.misses)
    for host in _choose(master, action, listing, (), provider.alias):
        if not regions or host.instance.region in regions:
            return host
    raise Failure(
        f"Provider '{provider.alias}' has no live instance {name} in "
        f"{', '.join(regions or provider.regions())}."
    )


def require_all_listed(listing: Survey, action: str, names: Sequence[str]) -> None:
    """Stop for any silent provider, since the names could be there."""
    first = names[0]
    how = f"instance_id={first}" if instances.is_id(first) else shlex.quote(f"name={first}")
    search.refuse(
        listing.misses,
        f"Nothing was done, since {', '.join(names)} could be there. Fix that provider, give it "
        f"enabled: False, or aim at one: salt-cloud -f {action} PROVIDER {how}",
    )


def _choose(
    master: Master,
    action: Action,
    listing: Survey,
    sought: Collection[str],
    alias: str | None = None,
) -> list[Host]:
    subjects = [
        (subject.name, subject.ours.alias, subject)
        if isinstance(subject, HostConfig)
        else (subject, alias, None)
        for subject in action.subjects
    ]
    known, destroying = lookup.sources(master), action.name == "destroy"
    history = {
        name: _history(known, name, scope) if destroying or not listing.matching(name) else []
        for name, scope, _ in subjects
    }
    known = lookup.with_survey(known, listing, (r for own in history.values() for r in own), sought)
    hosts: dict[str, Host] = {}
    problems = []
    for name, scope, config in subjects:
        try:
            live = _the_one(known.survey, name, action, scope)
            ended = _ended(known, name, history[name]) if destroying else []
        except Failure as error:
            problems.append(str(error))
            continue
        for other in () if live else known.survey.live(name):
            log.warning("%s is left alone: %s is not under '%s'.", name, other, scope)
        chosen = [Found(live.instance, [scope]) if scope else live] if live else []
        chosen += (found for found in ended if action.instance_id in (None, found.instance.id))
        own = {k: config.layered[k] for k in _DESTROY_SETTINGS if config and k in config.layered}
        for number, found in enumerate(chosen):
            identity = found.instance.id or found.instance.client_token
            host = join.of_instance(known, found, identity if number else name, own)
            # A destroy takes an instance once, though it is asked for by both name and id.
            hosts.setdefault(identity if destroying else name, host)
    if problems:
        raise Failure("\n".join([*problems, "Nothing was done."]))
    return list(hosts.values())


def _history(known: Sources, name: str, alias: str | None) -> list[Record]:
    """Give the records of a name or id, within the provider and the region that were typed."""
    config = known.config
    only = config.location_moved and config.opts.get("location")
    account_id = alias and config.providers[alias].account().known_id
    return [
        record
        for record in lookup.recorded(known, [name])
        if name in (record.name, record.instance_id)
        and record.region == (only or record.region)
        and (alias in (None, record.alias) or (account_id and account_id == record.account_id))
    ]


def _ended(known: Sources, name: str, history: list[Record]) -> list[Found]:
    """Give the instances of these records that have ended. Raise if that is still open."""
    if not known.survey.live(name):
        known.records.find(name)  # Raises for a damaged record, whose host is not simply absent.
    ended = []
    for host in (join.of_record(known, record) for record in history):
        if host.status == "unconfirmed" and host.record:
            advice = f"If it has ended: salt-run ec2xacct.forget {host.record.id}"
            log.warning("%s Its minion key and its record are left. %s", host.problem, advice)
        elif host.found is None:
            raise Failure(host.problem)
        elif not host.instance.live:
            ended.append(host.found)
        elif name not in (host.instance.name, host.instance.id):
            log.warning("%s is now named %s, and is left alone.", name, host.instance.name)
    return ended


def _the_one(listing: Survey, name: str, action: Action, alias: str | None) -> Found | None:
    """Give the live instance of a name. One that is no longer live is reached only by its id."""
    by_id = instances.is_id(name)
    candidates = listing.matching(name, alias) if by_id else listing.live(name, alias)
    if action.instance_id and candidates:
        chosen = [found for found in candidates if found.instance.id == action.instance_id]
        if not chosen:
            raise Failure(
                f"{name} is {', '.join(map(str, candidates))}, and not {action.instance_id}. "
                "Give the name or the id alone."
            )
        candidates = chosen
    if len(candidates) > 1:
        lines = [
            f"  {found.instance}: salt-cloud -f {action.name} "
            f"{shlex.quote(alias or found.aliases[0])} instance_id={found.instance.id}"
            # set_tags would take location= for a tag.
            + ("" if action.name == "set_tags" else f" location={found.instance.region}")
            for found in candidates
        ]
        heading = f"{name} is the name of {len(candidates)} live instances. To pick one:"
        raise Failure("\n".join([heading, *lines]))
    return candidates[0] if candidates else None
