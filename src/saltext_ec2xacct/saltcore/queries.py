"""Answers core's listings for the ec2 providers, on threads and without core's pool."""

import contextvars
import logging

from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.fleet.survey import describe
from saltext_ec2xacct.functions import listing
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.saltcore import maps
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import local_failures

log = logging.getLogger(__name__)

#: The provider of a ``cloud.volume_*`` call. Core lists every account only to see that it exists.
volume_provider: contextvars.ContextVar[str | None] = contextvars.ContextVar("volume", default=None)


def _effective(command: Command, query: str) -> str:
    return query if command.opts.get("selected_query_option") else "list_nodes_min"


def map_providers_parallel(command: Command, query: str, cached: bool) -> Data:
    """List every provider's instances."""
    if alias := volume_provider.get():
        return {alias: {DRIVER: {}}}
    if _effective(command, query) not in listing.QUERIES:
        return dict(command.original(command.mapper, query, cached))
    others = command.others()
    with local_failures():
        listed, survey = listing.take(command.master, _effective(command, query))
    if not (survey.found or others.opts["providers"]) and listed.keys() <= {
        m.alias for m in survey.misses
    }:
        search.refuse(survey.misses)
    for message in describe(survey.misses):
        command.job.fail(message)
    if command.opts.get("selected_query_option"):  # Otherwise core asks which providers exist.
        listed = {alias: nodes for alias, nodes in listed.items() if nodes}
    return command.merged(command.original(others, query, cached), listed)


def interpolated_map(command: Command, query: str, cached: bool) -> Data:
    """List a map's hosts, each in its own provider."""
    config, rendered = command.config, maps.whole(command)
    ours = [host for host in maps.hosts_of(command, dict(rendered)) if host.provider]
    regions = search.regions_of(ours)
    used = [config.providers[alias] for alias in regions]
    survey = search.find(config, [host.name for host in ours], used, also=regions, detail=True)
    search.refuse(survey.misses)  # Core would show their hosts as Absent.
    listed: dict[str, Data] = {}
    for host in ours:
        alias = host.ours.alias
        if len(survey.live(host.name, alias)) > 1:
            log.warning("%s is the name of several live instances; -Q lists them all.", host.name)
        keyed = listing.keyed(found.instance for found in survey.matching(host.name, alias))
        nodes = (listing.shaped(config, _effective(command, query), i) for i in keyed.values())
        listed.setdefault(alias, {})[host.key] = next(nodes, "Absent")
    others = command.others(read=lambda: maps.foreign(command, rendered))
    return command.merged(command.original(others, query, cached), listed)
