"""Names the live instances for salt-ssh, and selects among them."""

import collections
import logging
import re
from collections.abc import Callable
from collections.abc import Iterable
from dataclasses import dataclass

from saltext_ec2xacct import text
from saltext_ec2xacct import values
from saltext_ec2xacct.config.sources import Document
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import ownership
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.master import local_master
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.targeting import roster_entry

log = logging.getLogger(__name__)

#: salt-ssh puts a host's id in paths, and in the script that it runs there.
_SAFE_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,249}")


@dataclass(frozen=True)
class Selection:
    target: str | list[str]
    kind: str
    #: Salt's matcher, which gives those of some names that the target selects.
    matching: Callable[[Iterable[str]], Iterable[str]]

    @property
    def names(self) -> list[str]:
        """List the names that the target spells out. A pattern has none."""
        if self.kind == "list":
            return values.comma_words(self.target, "The target")
        literal = self.kind == "glob" and not re.search(r"[*?\[]", str(self.target))
        return [str(self.target)] if literal else []


@dataclass
class _Member:
    found: Found
    record: Record | None
    #: Why it goes by its instance id, and not by its name.
    objection: str = ""

    @property
    def name(self) -> str:
        return (self.record.key_id or self.record.name) if self.record else self.found.instance.name

    @property
    def id(self) -> str:
        return self.found.instance.id if self.objection else self.name

    @property
    def target(self) -> Target:
        aliases = self.found.aliases
        alias = self.record.alias if self.record and self.record.alias in aliases else aliases[0]
        return Target(self.name, alias, self.found.instance)


def entries(opts: Document, selection: Selection) -> dict[str, dict[str, object]]:
    """Give the roster of the running hosts that are selected."""
    master = local_master.of(opts)
    master.config.check_providers()
    taken = search.everything(master.config)
    members = _members(taken.found, master.launches.all())
    _require_listed(taken, members, selection.names)
    roster = {}
    for member in _selected(members, selection):
        host = ownership.host_of(master, member.target, member.record)
        try:
            roster[member.id] = roster_entry.of(host, member.found.instance, opts)
        except roster_entry.Unreachable as reason:
            log.warning("%s is left out: %s", member.id, reason)
    # Or salt-ssh would log in to whatever has that name in DNS.
    if not roster and values.comma_words(opts.get("roster"), "roster") == ["ec2xacct"]:
        raise Failure(f"No instance that can be reached matches {selection.target!r}.")
    return roster


def _members(listed: list[Found], records: list[Record]) -> list[_Member]:
    by_instance = {record.instance_id: record for record in records}
    members = [
        _Member(found, by_instance.get(found.instance.id))
        for found in listed
        if found.instance.live
    ]
    # A host gets the pillar of its id, so a tag must not win it the id of a recorded one.
    reserved = {name for record in records for name in (record.name, record.key_id)}
    claims = collections.Counter((member.name, bool(member.record)) for member in members)
    for member in members:
        name = member.name
        if name == member.found.instance.id:
            continue
        if not _SAFE_ID.fullmatch(name) or instances.is_id(name):
            member.objection = "its name cannot be a host's id"
        elif not member.record and name in reserved:
            member.objection = "its name is recorded for another instance"
        elif claims[name, bool(member.record)] > 1:
            member.objection = "another live instance has its name"
    return members


def _require_listed(taken: Survey, members: list[_Member], names: list[str]) -> None:
    """Stop for a silent provider, unless the target names only hosts that cannot be there."""
    certain = {member.found.instance.id for member in members}
    certain |= {member.id for member in members if member.record}
    if not names or not certain.issuperset(names):
        search.refuse(
            taken.misses, "Nothing was run. To go on without a provider, give it enabled: False."
        )
    search.require_listed(taken, (), "run")


def _selected(members: list[_Member], selection: Selection) -> list[_Member]:
    matches = set(selection.matching(name for m in members for name in (m.id, m.name)))
    names = set(selection.names)
    for member in members:
        if member.objection and member.name in matches:
            log.warning("%s goes by %s: %s.", text.plain(member.name), member.id, member.objection)
    known = {name for member in members for name in (member.name, member.found.instance.id)}
    for name in sorted(names - known) if len(names) > 1 else ():
        log.warning("No live instance is named %s.", name)
    return [m for m in members if m.id in matches or m.found.instance.id in names]
