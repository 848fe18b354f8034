"""``salt-run ec2xacct.preflight``."""

import collections
import functools
import pathlib
from collections.abc import Callable
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field
from typing import TypeVar

from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config import cloud_files
from saltext_ec2xacct.config import drivers
from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config import provider_warnings
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import alias_of
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.deploy import deploy_settings
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.enrolment import groups
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.lifecycle import validation
from saltext_ec2xacct.master import caches
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.onboarding import checks
from saltext_ec2xacct.onboarding import launch_checks
from saltext_ec2xacct.onboarding import store_checks
from saltext_ec2xacct.onboarding.checks import Checks

T = TypeVar("T")


@dataclass
class _Launch:
    provider: Provider
    checks: Checks
    #: None if its settings are wrong, or if something else launches its hosts.
    spec: Spec | None = None
    #: How its hosts become minions, if by a script of ours.
    methods: set[deploy_settings.Method] = field(default_factory=set)
    #: The hosts of a map that it stands for. Without a map, it stands for its profile's.
    names: set[str] = field(default_factory=set)

    def made(self, config: CloudConfig, instance: Instance) -> bool:
        """Tell whether an instance is the one host that this launch is for."""
        if self.names:
            return self.names == {instance.name}
        record = Master.of(config).records.of_instance(instance)
        return record is not None and record.profile == self.checks.profile


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    config, general = cloud.config, Checks()
    if rivalry := drivers.rivalry(drivers.in_use(config.opts)):
        general.add("driver", checks.WARN, rivalry)
    _check_access(config, general)
    for complaint in cloud.complaints:
        general.add("configuration", checks.FAIL, complaint)
    for slip in provider_warnings.of_main_file(config.sources):
        general.add("configuration", checks.about_keys(config), slip)
    providers = arguments.providers(config, args["provider"])
    if args["map"] is None:
        wanted = cloud_files.profile_hosts(config)
        lost = list(cloud.orphans) if args["provider"] is None else []
    else:
        rendered = cloud_files.read_map(config, args["map"])
        wanted = host_configs.of_map(config, rendered)
        lost = [name for name in rendered if name not in config.opts["profiles"]]
        for host in wanted:
            if alias_of(host.vm["provider"]) not in config.opts["providers"]:
                detail = f"{host.where}: there is no provider {host.vm['provider']!r}. Correct it."
                general.add("configuration", checks.FAIL, detail)
        used = {host.ours.alias for host in wanted if host.provider}
        for alias in sorted(used - {provider.alias for provider in (*config.enabled, *providers)}):
            detail = f"Provider '{alias}' has enabled: False, so the map's hosts there are skipped."
            general.add("configuration", checks.WARN, detail)
        providers = [provider for provider in providers if provider.alias in used]
        if not providers and not lost and not general.failed:
            raise ConfigError("The map has no host under these ec2 providers, so nothing to check.")
    for name in lost:
        general.add("configuration", checks.FAIL, why_undefined(config, name))
    bases = {entry.get("extends") for entry in cloud.written_profiles.values()}
    launches = _launches(wanted, providers, bases if args["map"] is None else None)
    places = (general, store_checks.run(config), *_ask(config, providers, launches))
    rows = [row for place in places for row in place.rows()]
    counts = collections.Counter(row["result"] for row in rows)
    summary = {result: counts[result] for result in checks.RESULTS}
    return {"checks": rows, "summary": summary, "retcode": int(bool(counts[checks.FAIL]))}


def _check_access(config: CloudConfig, general: Checks) -> None:
    """Warn if the cache or a folder of deploy scripts is closed to this user.

    Neither stops a command, but Salt would run its own script in place of one in that folder.
    """
    if detail := caches.complaint(pathlib.Path(config.opts["cachedir"])):
        general.add("cache", checks.WARN, detail)
    try:
        config.sources.require_access(*config.opts["deploy_scripts_search_path"])
    except ConfigError as error:
        general.add("scripts", checks.WARN, error)


def _launches(
    wanted: Sequence[HostConfig], providers: Sequence[Provider], bases: set[object] | None
) -> list[_Launch]:
    """List the launches. Hosts of a map that differ only in their names and minions are one.

    ``bases`` has the profiles that others extend, and is None for a map.
    """
    aliases = {provider.alias for provider in providers}
    launching = [key for key in (*keys.HOST, *keys.HOST_OR_MAIN) if key != "minion"]
    found: dict[str, _Launch] = {}
    for host in wanted:
        if host.provider and host.ours.alias in aliases:
            launch = _launch(host, host.vm.get("profile") in (bases or ()))
            problems = [detail.replace(host.where, "") for _, _, detail in launch.checks.results]
            # Settings that were refused may be too large to print.
            shape = [
                host.layered.get(key) for key in ("profile", *(launching if launch.spec else ()))
            ]
            launch = found.setdefault(repr((host.ours.alias, shape, problems)), launch)
            if bases is None:
                launch.names.add(host.name)
    return list(found.values())


def _launch(host: HostConfig, is_base: bool) -> _Launch:
    launch = _Launch(host.ours, Checks(host.ours.alias, profile=host.vm.get("profile")))
    warnings: list[str] = []
    try:
        launch.checks.region = host.region
        if deploy_settings.auto_enrolls(host.profile, host.where):
            groups.user_data_of(host.config, host.vm["profile"], warnings)
            launch.methods.add("userdata")
        # A profile that only enrols need not say how to launch.
        if not launch.methods or host.layered.keys() & {"image", "launch_options", "instance_id"}:
            checked = validation.check(host, warnings)
            launch.spec = checked.spec
            launch.methods |= {checked.deploy.method} if checked.deploy else set()
    except Failure as error:
        if is_base:
            warnings.append(f"{error} It can serve only the profiles that extend it.")
        else:
            launch.checks.add("settings", checks.FAIL, error)
    for warning in warnings:
        launch.checks.add("settings", checks.WARN, warning)
    if not launch.checks.results:
        launch.checks.add("settings", checks.PASS)
    return launch


def _ask(
    config: CloudConfig, providers: Sequence[Provider], launches: list[_Launch]
) -> list[Checks]:
    """Check providers, then their regions, then launches, so that a fault is reported once."""

    def each(doing: str, work: Callable[[T], Checks], items: Sequence[T]) -> list[Checks]:
        results = []
        for answer in fanout.run(work, items, config.concurrency, arguments.progress(doing)):
            if isinstance(answer, Failure):
                raise answer
            results.append(answer)
        return results

    identities = each("Checked providers", functools.partial(checks.of_provider, config), providers)
    reached = {result.provider: result for result in identities}
    used = {
        (launch.provider.alias, str(launch.checks.region)): launch.provider
        for launch in launches
        if launch.spec and not reached[launch.provider.alias].failed
    }
    places = {
        (provider.alias, region): provider
        for provider in providers
        if not reached[provider.alias].failed
        for region in provider.regions()
    } | used
    regions = each(
        "Checked regions",
        lambda place: checks.of_region(places[place], place[1], place in used),
        list(places),
    )
    answered = ("region", checks.PASS, "")
    usable = {(result.provider, result.region) for result in regions if answered in result.results}

    def try_launch(launch: _Launch) -> Checks:
        own = launch.checks
        own.account_id = reached[own.provider].account_id
        if launch.spec and (own.provider, own.region) in usable:
            try:
                account = launch.provider.account(own.region)
                launch_checks.run(own, account, launch.spec, functools.partial(launch.made, config))
                launch_checks.run_for_deploy(own, account, launch.spec, launch.methods)
            except Failure as error:  # Such as a role that cannot be renewed half way.
                own.add("launch", checks.FAIL, error)
        elif launch.spec:
            own.add("launch", checks.SKIPPED, "Its account and region must be reached first.")
        return own

    tried = each("Checked profiles", try_launch, launches)
    order = {provider.alias: number for number, provider in enumerate(providers)}
    return sorted(
        [*reached.values(), *regions, *tried], key=lambda result: order[str(result.provider)]
    )
