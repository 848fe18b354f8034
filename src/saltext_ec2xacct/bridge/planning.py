"""Plans a command in the parent process, where it can still be refused whole.

Core decides what to create, destroy or act on from the listings that it is given. Planning asks
the accounts on threads, and gives core a listing of exactly the instances that are meant.
"""

import logging
import weakref
from collections.abc import Mapping
from typing import Any

import salt.version

from saltext_ec2xacct import values
from saltext_ec2xacct.bridge import choosing
from saltext_ec2xacct.bridge import exit_status
from saltext_ec2xacct.bridge import hard_maps
from saltext_ec2xacct.bridge import hosts
from saltext_ec2xacct.bridge import listing
from saltext_ec2xacct.bridge import vetting
from saltext_ec2xacct.bridge.context import DRIVER
from saltext_ec2xacct.bridge.context import Context
from saltext_ec2xacct.bridge.hosts import Host
from saltext_ec2xacct.bridge.listing import Listings
from saltext_ec2xacct.bridge.plan import PLAN
from saltext_ec2xacct.bridge.plan import Plan
from saltext_ec2xacct.bridge.plan import Target
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Survey

log = logging.getLogger(__name__)

_READ_ONLY = ("show_", "get_", "ssm_describe_")
_DESTROY_SETTINGS = ("minion", "domain", "use_fqdn", "release_eips_on_destroy")

#: Core lists once for each profile of a map. The accounts are asked only for the first.
_map_answers: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()


def optimize_providers(context: Context, providers: Mapping[str, Any]) -> dict[str, Any]:
    stack = context.stack
    if "map_providers_parallel" not in stack:
        return _without_twins(context, providers)
    query = stack.local("map_providers_parallel", "query")
    if context.opts.get("selected_query_option") is None:
        query = "list_nodes_min"
    if query not in listing.QUERIES:
        return _without_twins(context, providers)
    if "client.extra_action" in stack:
        alias = stack.local("client.extra_action", "provider")
        return listing.stand_in(alias) if alias in providers else {}
    return listing.hand_over(context, query, _listings(context, query))


def _listings(context: Context, query: str) -> Listings:
    stack = context.stack
    if "run_map" in stack and "destroy" in stack:
        # Core asks for the alias and the driver as if they were names too.
        alias, _, name = stack.local("run_map", "name")
        target = context.plan.targets.get((alias, name))
        return {alias: {name: target.instance}} if target else {}
    if "interpolated_map" in stack:
        return _once_for_map(context, query)
    if "get_running_by_names" in stack:
        return _for_destroy(context)
    if "do_action" in stack:
        return _for_action(context)
    if "map_data" in stack:
        return _for_map(context)
    if "run_profile" in stack:
        return _for_profile(context)
    return _for_query(context, query)


def _without_twins(context: Context, providers: Mapping[str, Any]) -> dict[str, Any]:
    """For a caller whose purpose is not known: drops only what is certainly listed twice."""
    kept: dict[Any, str] = {}
    for provider in context.enabled:
        if provider.alias in providers:
            try:
                account, identity = provider.account(), provider.identity
                reach: Any = (
                    account.known_id if identity.hops else identity.source,
                    identity.connection,
                    frozenset(provider.regions()),
                )
            except ConfigError:
                reach = provider.alias
            kept.setdefault(reach, provider.alias)
    return {alias: providers[alias] for alias in kept.values()}


def _for_query(context: Context, query: str) -> Listings:
    providers = context.enabled
    survey = listing.survey_all(context, query, providers)
    only_ours = all(list(drivers) == [DRIVER] for drivers in context.opts["providers"].values())
    silent = {miss.alias for miss in survey.misses}
    if only_ours and silent and len(silent) == len(providers) and not survey.found:
        raise Failure("\n".join(map(str, survey.misses)))
    listing.report_misses(context, survey)
    return listing.arrange(context, query, providers, survey)


def _map_hosts(context: Context, rendered: dict[str, dict[Any, Any]]) -> list[Host]:
    """The map's hosts, less those of a disabled provider, which core is made to forget too."""
    kept = []
    for host in hosts.of_map(context, rendered):
        if host.provider and not host.provider.enabled:
            log.warning("%s is skipped: provider '%s' is not enabled.", host.key, host.ours.alias)
            for entries in rendered.values():
                entries.pop(host.key, None)
        else:
            kept.append(host)
    return kept


def _for_map(context: Context) -> Listings:
    mapper = context.stack.mapper
    hard = context.opts.get("hard") and context.opts.get("enable_hard_maps")
    # Names on the command line narrow the map, and --hard must still know all of it.
    whole = mapper.read() if hard and context.opts.get("names") else mapper.rendered_map
    protected = {
        str(name)
        for entries in whole.values()
        for key, overrides in entries.items()
        for name in (key, overrides.get("name"), overrides.get("instance_id"))
        if name is not None
    }
    if hard and not whole:
        raise ConfigError("The map is empty, or could not be rendered. --hard will not act on it.")
    mapped = _map_hosts(context, mapper.rendered_map)
    strays = hard_maps.strays(context, vetting.regions_of(mapped), protected) if hard else {}
    taken = vetting.vet(context, mapped, skip_existing=True)
    listings: Listings = {}
    for host in mapped:
        if found := taken.get(host.name):
            # Under any alias but the map's, --hard would count it a stray.
            alias = host.ours.alias if host.provider else found.aliases[0]
            listings.setdefault(alias, {})[host.key] = found.instance
    for alias, targets in strays.items():
        for name, target in targets.items():
            listings.setdefault(alias, {})[name] = target.instance
            context.plan.targets[alias, name] = target
    return listings


def _for_profile(context: Context) -> Listings:
    profile, names, overrides, main = (
        context.stack.local("run_profile", variable)
        for variable in ("profile", "names", "vm_overrides", "main_cloud_config")
    )
    by_name = salt.version.__saltstack_version__.major > 3006
    if by_name and context.stack.state == "profile" and overrides and names[0] not in overrides:
        # The state still passes its arguments flat, and core would drop them, location included.
        overrides[names[0]] = dict(overrides)
    wanted = []
    for name in names:
        own = overrides.get(name, {}) if by_name else overrides
        wanted.append(hosts.of_profile(context, profile, name, {**own, "name": name}, main))
    if len(set(names)) < len(names):
        raise ConfigError("A name is given twice. Nothing was created.")
    taken = vetting.vet(context, wanted, skip_existing=True)
    listings: Listings = {}
    for name, found in taken.items():
        listings.setdefault(found.aliases[0], {})[name] = found.instance
    return listings


def before_create(context: Context) -> None:
    """``cloud.create`` lists nothing, so this runs as core loads the provider that it names."""
    stack = context.stack
    if "create" in stack or context.alias != stack.local("client.create", "provider"):
        return
    names, provider = stack.local("client.create", "names"), f"{context.alias}:{DRIVER}"
    shared = {**stack.local("client.create", "kwargs"), "profile": None}
    names = names.split(",") if isinstance(names, str) else names
    vms = [{**shared, "name": name, "driver": provider, "provider": provider} for name in names]
    vetting.vet(context, [Host(context, vm["name"], vm) for vm in vms], skip_existing=False)


def _once_for_map(context: Context, query: str) -> Listings:
    stack = context.stack
    rendered = stack.local("interpolated_map", "rendered_map")
    earlier = _map_answers.get(stack.mapper)
    if earlier is None or earlier[0] is not rendered:
        earlier = _map_answers[stack.mapper] = rendered, _for_mapped(context, query, rendered)
    listings: Listings = earlier[1]
    return listings


def _for_mapped(context: Context, query: str, rendered: Mapping[str, Any]) -> Listings:
    """``-d``, ``-a`` or a query, with ``-m``."""
    stack = context.stack
    copied = {profile: dict(entries) for profile, entries in rendered.items()}
    mapped = [host for host in _map_hosts(context, copied) if host.provider]
    regions = vetting.regions_of(mapped)
    querying = "delete_map" not in stack and "get_vmnames_by_action" not in stack
    names = [host.name for host in mapped]
    if not querying:
        if rendered.keys() - context.opts["profiles"].keys():
            raise _undefined_profiles(context, rendered)
        survey = context.find(names, also=regions)
        vetting.require_listed(survey, regions.keys(), "done")
        return _aim(context, survey, mapped, context.opts.get("action") or "destroy")
    used = [context.providers[alias] for alias in regions]
    survey = context.find(names, used, also=regions, detail=True)
    if survey.misses:  # Core would show their hosts as Absent.
        raise Failure("\n".join(map(str, survey.misses)))
    listings: Listings = {}
    for host in mapped:
        found = listing.keyed(one.instance for one in survey.matching(host.name, host.ours.alias))
        if len(survey.live(host.name, host.ours.alias)) > 1:
            log.warning("%s is the name of several live instances; -Q lists them all.", host.name)
        if found:
            listings.setdefault(host.ours.alias, {})[host.key] = next(iter(found.values()))
    return listings


def _undefined_profiles(context: Context, rendered: Mapping[str, Any]) -> ConfigError:
    """Core would go on to take each letter of its own complaint for the name of an instance."""
    undefined = ", ".join(repr(one) for one in rendered if one not in context.opts["profiles"])
    return ConfigError(
        f"The map names a profile that is not defined: {undefined}. Define it, or take it out of "
        "the map. Nothing was done."
    )


def _aim(
    context: Context,
    survey: Survey,
    wanted: list[Host] | list[Any],
    action: str,
    instance_id: str | None = None,
) -> Listings:
    """``wanted`` has bare names, or hosts whose provider alone may be touched."""
    plan, listings, problems = Plan(), Listings(), []
    for item in wanted:
        host = item if isinstance(item, Host) else None
        key, name = (host.key, host.name) if host else (item, str(item))
        scope = host.ours.alias if host else None
        try:
            found = choosing.one(survey, name, action, scope, instance_id)
        except Failure as error:
            problems.append(str(error))
            continue
        if found is None:
            for other in survey.live(name):
                log.warning("%s is left alone: %s is not under '%s'.", name, other, scope)
            continue
        if action == "destroy" and any(t.instance == found.instance for t in plan.targets.values()):
            continue  # Asked for by both name and id.
        alias = scope or found.aliases[0]
        target = plan.targets[alias, str(key)] = choosing.target(context, survey, name, found)
        if host:
            target.settings = {k: host.layered[k] for k in _DESTROY_SETTINGS if k in host.layered}
        listings.setdefault(alias, {})[key] = found.instance
    if problems:
        raise Failure("\n".join([*problems, "Nothing was done."]))
    context.opts[PLAN] = plan
    return listings


def _for_destroy(context: Context) -> Listings:
    if "cli.run" in context.stack and context.opts.get("map"):
        # Core has no listing to reuse only when none of the map's profiles is defined.
        raise _undefined_profiles(context, context.stack.mapper.rendered_map)
    names = list(context.stack.local("get_running_by_names", "names"))
    profile = context.stack.local("get_running_by_names", "profile")
    if not profile:
        survey = context.find([str(name) for name in names])
        choosing.require_all_listed(survey, "destroy", [str(name) for name in names])
        return _aim(context, survey, names, "destroy")
    if profile not in context.opts["profiles"]:
        raise ConfigError(f"Profile {profile!r} is not defined.")
    wanted = [hosts.of_profile(context, profile, name, {}) for name in names]
    return _within_providers(context, [host for host in wanted if host.provider], "destroy")


def _within_providers(
    context: Context, wanted: list[Host], action: str, instance_id: str | None = None
) -> Listings:
    regions = vetting.regions_of(wanted)
    for alias in regions:
        context.providers[alias].account()  # Raises if it is disabled, and so will not be asked.
    survey = context.find([host.name for host in wanted], also=regions, detail=action != "destroy")
    vetting.require_listed(survey, regions.keys(), "done")
    return _aim(context, survey, wanted, action, instance_id)


def _for_action(context: Context) -> Listings:
    stack, action = context.stack, str(context.opts.get("action"))
    names = sorted(stack.local("do_action", "names"), key=str)
    stated = (stack.local("do_action", "kwargs") or {}).get("instance_id")
    instance_id = values.word(stated, "instance_id") if stated else None
    if stack.state in ("present", "profile"):
        return _for_state(context, names[0])
    if stack.mapper.rendered_map:
        mapped = hosts.of_map(context, stack.mapper.rendered_map)
        wanted = [host for host in mapped if host.key in names and host.provider]
        return _within_providers(context, wanted, action, instance_id)
    texts = [str(name) for name in names]
    survey = context.find(texts, detail=True)
    reading = action.startswith(_READ_ONLY) and stack.state != "absent"
    unsettled = [name for name in texts if not (reading and survey.live(name))]
    if unsettled:
        choosing.require_all_listed(survey, "destroy" if stack.state else action, unsettled)
    for miss in survey.misses:
        log.warning("%s It may hold a namesake.", miss)
    listings = _aim(context, survey, names, "destroy" if stack.state else action, instance_id)
    if listings and f"{DRIVER}.{action}" not in stack.mapper.clouds:
        log.error("The %s driver has no action %r.", DRIVER, action)
        exit_status.fail(context)
    return listings


def _for_state(context: Context, name: str) -> Listings:
    """``cloud.present`` and ``cloud.profile`` ask whether the host that they would make exists."""
    stack, frame = context.stack, f"state.{context.stack.state}"
    arguments = stack.local(frame, "kwargs")
    if stack.state == "present":
        provider = f"{stack.local(frame, 'cloud_provider')}:{DRIVER}"
        host = Host(context, name, {**arguments, "name": name, "provider": provider})
    elif stack.local(frame, "profile") in context.opts["profiles"]:
        host = hosts.of_profile(context, stack.local(frame, "profile"), name, arguments)
    else:
        return {}
    found = vetting.existing(context, [host]).get(name)
    if found is None:
        return {}
    alias = found.aliases[0]
    context.opts[PLAN] = Plan({(alias, name): Target(found.instance)})
    return {alias: {name: found.instance}}
