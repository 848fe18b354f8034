"""The four listings, and the node cache that they keep up to date."""

import collections
import contextlib
import re
from collections.abc import Iterable
from collections.abc import Mapping

from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.fleet.survey import describe
from saltext_ec2xacct.functions.calls import Call
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts import standbys
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.master.master import Master

QUERIES = ("list_nodes", "list_nodes_full", "list_nodes_min", "list_nodes_select")

Node = dict[str, object]


def keyed(found: Iterable[Instance]) -> dict[str, Instance]:
    """Key instances by name. The oldest live one keeps it, and its namesakes go by their ids."""
    result: dict[str, Instance] = {}
    for instance in sorted(found, key=lambda i: (not i.live, i.created, i.id)):
        conflict = instance.name in result or instances.is_id(instance.name)
        result[instance.id if conflict else instance.name] = instance
    return result


def shaped(config: CloudConfig, query: str, instance: Instance) -> Node:
    """Give an instance as one of the four listings shows it."""
    if query == "list_nodes_min":
        return {"state": instance.state, "id": instance.id}
    if query == "list_nodes":
        return instance.summary()
    node = instance.node()
    if query == "list_nodes_full":
        return node
    selection = config.option("query.selection")
    if not selection:
        raise ConfigError("-S needs query.selection, a list of fields, in the main cloud file.")
    return {key: value for key, value in node.items() if key in selection}


def take(
    master: Master, query: str, providers: list[Provider] | None = None
) -> tuple[dict[str, dict[str, Node]], Survey]:
    """List each instance once, under the first of these providers, or of all, that reaches it."""
    config = master.config
    caching = master.cache.enabled and query != "list_nodes_min"
    detail = caching or query in ("list_nodes_full", "list_nodes_select")
    survey = search.everything(config, providers, detail)
    if standbys.has_shared_names(survey):
        with contextlib.suppress(Failure, OSError):  # A listing works without the records.
            survey = standbys.hidden(master.records, survey)
    grouped: dict[str, list[Instance]] = {p.alias: [] for p in providers or config.enabled}
    for found in survey.found:
        grouped[found.aliases[0]].append(found.instance)
    if caching:
        _refresh_cache(master, list(grouped), survey)
    return {
        alias: {key: shaped(config, query, instance) for key, instance in keyed(found).items()}
        for alias, found in grouped.items()
    }, survey


def nodes(call: Call) -> dict[str, Node]:
    """List one provider's instances."""
    query = call.function
    if call.kind == "action":
        raise Failure(f"{query} is a function. Run it as -f {query} PROVIDER, or use -Q, -F or -S.")
    if call.args:
        raise ConfigError(f"{query} takes no arguments. -L picks a region.")
    if not call.provider.enabled and call.kind is None:
        return {}
    listed, survey = take(call.master, query, [call.provider])
    for message in describe(survey.misses) if call.kind is None else ():
        call.report_failure(message)  # Core would hide the exception, and show an empty provider.
    search.refuse(survey.misses)
    return listed[call.provider.alias]


def _refresh_cache(master: Master, aliases: list[str], survey: Survey) -> None:
    config, cache = master.config, master.cache
    hidden = config.option("cache_event_strip_fields")
    telling = config.option("diff_cache_events")

    def stripped(node: Mapping[str, object]) -> Node:
        return {key: value for key, value in node.items() if key not in hidden}

    owned, seen = collections.defaultdict(list), collections.defaultdict(set)
    for found in survey.found:
        record = master.records.of_instance(found.instance) if len(found.aliases) > 1 else None
        owned[cache.owner(record, found.aliases)].append(found.instance)
        for alias in found.aliases:
            seen[alias].add(found.instance.id)
    for alias in aliases:
        listed = keyed(owned[alias])
        # Only a listing of every usual region can show that a node is gone.
        whole = not (survey.missed([alias]) or config.location_moved)
        for name, node in cache.evict(alias, listed) if whole else ():
            # A node has not gone if another provider of the same account now caches it.
            if telling and (
                node.get("id") not in seen[alias] or node.get("id") in {i.id for i in owned[alias]}
            ):
                place = Place(config.providers[alias].account().find_id(), _region_of(node))
                label, missing = "cached node missing from provider", {"missing node": name}
                master.events.fire(name, "cache_node_missing", label, missing, place)
        for name, instance in listed.items():
            before = cache.put(alias, name, instance)
            if before is None or not telling:
                continue
            change, place = {"new_data": stripped(instance.node())}, Place.of(instance)
            if before:
                change["cache_data"] = stripped(before)
                master.events.fire(name, "cache_node_diff", "node data differs", change, place)
            else:
                master.events.fire(name, "cache_node_new", "new node found", change, place)


def _region_of(node: Mapping[str, Mapping[str, str]]) -> str | None:
    with contextlib.suppress(KeyError, TypeError):
        region = re.match("[a-z-]+[0-9]+", node["placement"]["availabilityZone"])
        return region[0] if region else None
    return None
