"""Names the live instances for salt-ssh, and selects among them."""

import collections
import dataclasses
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
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.hosts import ownership
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts import standbys
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.master import local_master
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


def entries(opts: Document, selection: Selection) -> dict[str, dict[str, object]]:
    """Give the roster of the running hosts that are selected."""
    master = local_master.of(opts)
    master.config.check_providers()
    survey = search.everything(master.config)
    known = lookup.sources(master, master.records.snapshot())
    survey = standbys.hidden(known.records, survey)
    known = dataclasses.replace(known, survey=survey, sought=None)
    hosts = [join.of_instance(known, found) for found in survey.found if found.instance.live]
    objections = _objections(hosts)
    ids = {host.label: host.label if host.label in objections else _name(host) for host in hosts}
    certain = {*ids, *(ids[host.label] for host in hosts if host.ours)}
    _require_listed(survey, certain, selection.names)
    roster = {}
    for host in _selected(hosts, ids, objections, selection):
        try:
            roster[ids[host.label]] = roster_entry.of(host.config, host.instance, opts)
        except roster_entry.Unreachable as reason:
            log.warning("%s is left out: %s", ids[host.label], reason)
    # Given an empty roster, salt-ssh would log in to whatever has the target's name in DNS.
    if not roster and values.comma_words(opts.get("roster"), "roster") == ["ec2xacct"]:
        raise Failure(f"No instance that can be reached matches {selection.target!r}.")
    return roster


def _name(host: Host) -> str:
    """Give the id that a host goes by, unless there is an objection to it."""
    return host.key.id if host.ours and host.record else host.name


def _objections(hosts: list[Host]) -> dict[str, str]:
    """Say, by instance id, why a host must go by that id: a host gets the pillar of its id."""
    claims = collections.Counter((_name(host), host.ours) for host in hosts)
    objections = {}
    for host in (host for host in hosts if _name(host) != host.label):
        name = _name(host)
        if not _SAFE_ID.fullmatch(name) or instances.is_id(name):
            objections[host.label] = "its name cannot be a host's id"
        elif claims[name, host.ours] > 1:
            objections[host.label] = "another live instance has its name"
        elif objection := ownership.objection_to_id(host, name):
            objections[host.label] = objection
    return objections


def _require_listed(survey: Survey, certain: set[str], names: list[str]) -> None:
    """Stop for a silent provider, unless the target names only hosts that cannot be there."""
    if not names or not certain.issuperset(names):
        search.refuse(
            survey.misses, "Nothing was run. To go on without a provider, give it enabled: False."
        )
    search.require_listed(survey, (), "run")


def _selected(
    hosts: list[Host], ids: dict[str, str], objections: dict[str, str], selection: Selection
) -> list[Host]:
    matches = set(selection.matching(one for h in hosts for one in (ids[h.label], _name(h))))
    names = set(selection.names)
    chosen = []
    for host in hosts:
        name, objection = _name(host), objections.get(host.label)
        if objection and name in matches:
            log.warning("%s goes by %s: %s.", text.plain(name), host.label, objection)
        # A name that is spelt out means one host, but a pattern means all that it matches.
        by_pattern = name in matches and not names
        if by_pattern or ids[host.label] in matches or host.label in names:
            chosen.append(host)
    unknown = names - {one for host in hosts for one in (_name(host), host.label)}
    for name in sorted(unknown) if len(names) > 1 else ():
        log.warning("No live instance is named %s.", name)
    return chosen
