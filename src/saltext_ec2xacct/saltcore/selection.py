"""Chooses the instances of ``-d`` and ``-a``, for core's prompt and for what follows it."""

from collections.abc import Sequence

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import why_undefined
from saltext_ec2xacct.config.cloud_files import names_in
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts import targets
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.hosts.targets import Action
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.saltcore import maps
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.command import confirmed
from saltext_ec2xacct.saltcore.command import local_failures


def plan(command: Command, action: Action) -> list[Host]:
    """Plan an action, and fire the events of a destroy that is refused."""
    try:
        with local_failures():
            return targets.of_action(command.master, action)
    except Failure as refusal:
        for subject in action.subjects if action.name == "destroy" and not command.job.test else ():
            name = subject if isinstance(subject, str) else subject.name
            command.master.events.failed(name, "destroy", str(refusal), Place(None, None))
        raise


def details(host: Host) -> list[str | None]:
    """Give the cells that the confirmation shows for an instance."""
    instance = host.instance
    state = instance.state if instance.live else "already ended; to be cleaned up"
    return [host.label, instance.id, instance.account_id, instance.region, state]


def rehearsal(function: str, host: Host) -> Data:
    """Give the result of a function that ``test=True`` has kept from running."""
    instance = host.instance
    place = {"provider": host.alias, "account_id": instance.account_id, "region": instance.region}
    return {
        "test": True,
        "would": function,
        "instance_id": instance.id,
        "state": instance.state,
    } | place


def listed(chosen: Sequence[Host]) -> dict[str, Data]:
    """Give hosts as a listing has them, by alias and name."""
    nodes: dict[str, Data] = {}
    for host in chosen:
        node = {"state": host.instance.state, "id": host.instance.id}
        nodes.setdefault(host.alias, {})[host.label] = node
    return nodes


def _confirm(command: Command, action: Action, theirs: Data) -> Data:
    chosen = plan(command, action)
    confirmed[command.mapper] = chosen, theirs
    command.job.details |= {host.label: details(host) for host in chosen}
    return command.merged(theirs, listed(chosen))


def get_running_by_names(
    command: Command, names: object, query: str, cached: bool, profile: str | None
) -> Data:
    """Find the instances that ``-d`` is to destroy, in the profile's provider if it has one."""
    if not command.opts.get("destroy"):
        return dict(command.original(command.mapper, names, query, cached, profile))
    if profile and profile not in command.opts["profiles"]:
        raise ConfigError(why_undefined(command.config, profile))
    theirs = command.original(command.others(), names, query, cached, profile)
    subjects: Sequence[str | HostConfig] = [str(name) for name in as_names(names)]
    if profile:
        wanted = (host_configs.of_profile(command.config, profile, name, {}) for name in subjects)
        subjects = ours = [host for host in wanted if host.provider]
        for host in ours:
            host.check_account()
    return _confirm(command, Action("destroy", subjects, foreign=names_in(theirs)), theirs)


def _of_map(command: Command, action: str, query: str | None) -> Data:
    rendered = maps.whole(command)
    maps.require_profiles(command, rendered)
    if names := maps.chosen_names(command, rendered):
        rendered = {
            profile: {key: entry for key, entry in entries.items() if str(key) in names}
            for profile, entries in rendered.items()
        }
    ours = [host for host in maps.hosts_of(command, rendered) if host.provider]
    foreign = maps.foreign(command, rendered)
    theirs = command.others(read=lambda: foreign).delete_map(query)  # Core drops absent hosts.
    return _confirm(command, Action(action, ours), theirs)


def delete_map(command: Command, query: str | None) -> Data:
    """Find the instances that ``-d -m`` is to destroy, each in its own provider."""
    return _of_map(command, "destroy", query)


def get_vmnames_by_action(command: Command, action: str) -> list[str]:
    """Find the instances that ``-a -m`` is to act on, each in its own provider."""
    found = _of_map(command, action, "list_nodes")
    return list(command.original(command.view(interpolated_map=lambda query: found), action))
