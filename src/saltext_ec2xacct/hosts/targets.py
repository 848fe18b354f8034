"""Resolves each name of an action to exactly one instance, or refuses the whole command."""

import dataclasses
import logging
import shlex
from collections.abc import Collection
from collections.abc import Sequence

from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet import survey
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Action
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.hosts.requests import changes_something
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master

log = logging.getLogger(__name__)

_DESTROY_SETTINGS = ("minion", "domain", "use_fqdn", "release_eips_on_destroy")


def plan(master: Master, action: Action) -> list[Target]:
    """Ask every provider, and give a target for each subject that exists.

    A destroy also gets one for each launch of those names that has ended and is still on record.
    """
    hosts = [subject for subject in action.subjects if isinstance(subject, HostConfig)]
    bare = [subject for subject in action.subjects if isinstance(subject, str)]
    regions = search.regions_of(hosts)
    for alias in regions:
        master.config.providers[alias].account()  # Raises if it is disabled, and so is not asked.
    names = [*bare, *(host.name for host in hosts)]
    taken = search.find(master.config, names, also=regions, detail=action.name != "destroy")
    reading = not changes_something(action.name)
    unsettled = [n for n in bare if n not in action.foreign and not (reading and taken.live(n))]
    if unsettled:
        require_all_listed(taken, action.name, unsettled)
    if bare:
        for message in survey.describe(taken.misses):
            log.warning("%s It may hold a namesake.", message)
    else:
        search.require_listed(taken, regions, "done")
    return _choose(master, action, taken, whole=not master.config.location_moved)


def in_provider(
    master: Master, provider: Provider, action: Action, regions: Collection[str] = ()
) -> Target:
    """Ask one provider alone for the action's one name or id."""
    name = str(action.subjects[0])
    taken = search.find(master.config, [name], [provider], only=regions, detail=True)
    search.refuse(taken.misses)
    for target in _choose(master, action, taken, whole=False, alias=provider.alias):
        if not regions or target.instance.region in regions:
            return target
    raise Failure(
        f"Provider '{provider.alias}' has no live instance {name} in "
        f"{', '.join(regions or provider.regions())}."
    )


def require_all_listed(taken: Survey, action: str, names: Sequence[str]) -> None:
    """Stop for any silent provider, since the names could be there."""
    first = names[0]
    how = f"instance_id={first}" if instances.is_id(first) else shlex.quote(f"name={first}")
    search.refuse(
        taken.misses,
        f"Nothing was done, since {', '.join(names)} could be there. Fix that provider, give it "
        f"enabled: False, or aim at one: salt-cloud -f {action} PROVIDER {how}",
    )


def _choose(
    master: Master, action: Action, taken: Survey, whole: bool, alias: str | None = None
) -> list[Target]:
    """Choose the targets. ``whole`` says that the survey would show any namesake."""
    subjects = [
        (subject.name, subject.ours.alias, subject)
        if isinstance(subject, HostConfig)
        else (subject, alias, None)
        for subject in action.subjects
    ]
    ended: dict[str, list[Target]] = {}
    if action.name == "destroy":
        taken, ended = _with_records(master, taken, {name: scope for name, scope, _ in subjects})
    targets: dict[str, Target] = {}
    problems = []
    for name, scope, host in subjects:
        try:
            found = _the_one(taken, name, action, scope)
        except Failure as error:
            problems.append(str(error))
            continue
        own = [t for t in ended.get(name, ()) if action.instance_id in (None, t.instance.id)]
        if found:
            live = Target(name, scope or found.aliases[0], found.instance)
            if whole and name == found.instance.name:
                namesake = len(taken.live(name)) > 1
                live = Target(name, live.alias, live.instance, namesake, bool(taken.misses))
            own.insert(0, live)
        for other in () if found else taken.live(name):
            log.warning("%s is left alone: %s is not under '%s'.", name, other, scope)
        settings = {k: host.layered[k] for k in _DESTROY_SETTINGS if host and k in host.layered}
        for number, target in enumerate(own):
            identity = target.instance.id or target.instance.client_token
            key = identity if number else name
            # A destroy takes an instance once, though it is asked for by both name and id.
            slot = identity if action.name == "destroy" else key
            targets.setdefault(slot, dataclasses.replace(target, key=key, settings=settings))
    if problems:
        raise Failure("\n".join([*problems, "Nothing was done."]))
    return list(targets.values())


def _with_records(
    master: Master, taken: Survey, scopes: dict[str, str | None]
) -> tuple[Survey, dict[str, list[Target]]]:
    """Add the recorded launches that EC2 was slow to list, and give those that have ended."""
    unlisted_ids = {name for name in scopes if instances.is_id(name) and not taken.matching(name)}
    sought = [(name, record) for name in scopes for record in master.launches.named(name)]
    for record in master.launches.all() if unlisted_ids else ():
        if record.instance_id in unlisted_ids:
            sought.append((str(record.instance_id), record))
    sought = [
        (name, record)
        for name, record in sought
        if not any(record.describes(found.instance) for found in taken.live(name))
        and _within(master, record, scopes[name])
    ]
    answers = fanout.run(
        lambda pair: recorded.locate(master.config, pair[1]), sought, master.config.concurrency
    )
    late: list[Found] = []
    ended: dict[str, list[Target]] = {}
    for (name, record), answer in zip(sought, answers, strict=True):
        if isinstance(answer, recorded.Unconfirmed):
            log.warning(
                "%s Its minion key and its record, %s, are left for you to remove.",
                answer,
                master.launches.path(record),
            )
        elif isinstance(answer, Failure):
            raise Failure(f"{answer} Nothing was done.") from answer
        elif not answer.instance.live:
            ended.setdefault(name, []).append(answer)
        elif name in (answer.instance.name, answer.instance.id):
            late.append(Found(answer.instance, [scopes[name] or answer.alias]))
        else:
            log.warning("%s is now named %s, and is left alone.", name, answer.instance.name)
    return Survey([*taken.found, *late], taken.misses), ended


def _within(master: Master, record: Record, alias: str | None) -> bool:
    only = master.config.location_moved and master.config.opts.get("location")
    if only and record.region != only:
        return False
    if alias in (None, record.alias):
        return True
    account_id = master.config.providers[str(alias)].account().known_id
    return account_id is not None and account_id == record.account_id


def _the_one(taken: Survey, name: str, action: Action, alias: str | None) -> Found | None:
    """Give the live instance of a name. One that is no longer live is reached only by its id."""
    candidates = taken.matching(name, alias) if instances.is_id(name) else taken.live(name, alias)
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
            # To set_tags, location= would be a tag.
            + ("" if action.name == "set_tags" else f" location={found.instance.region}")
            for found in candidates
        ]
        heading = f"{name} is the name of {len(candidates)} live instances. To pick one:"
        raise Failure("\n".join([heading, *lines]))
    return candidates[0] if candidates else None
