"""Carries out ``-a``, ``-f`` and the catalogues. Core calls each function, once it is aimed."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping

from saltext_ec2xacct import values
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.cloud import alias_of
from saltext_ec2xacct.config.cloud_files import names_in
from saltext_ec2xacct.hosts.targets import Action
from saltext_ec2xacct.hosts.targets import changes_something
from saltext_ec2xacct.saltcore import entry
from saltext_ec2xacct.saltcore import jobs
from saltext_ec2xacct.saltcore import selection
from saltext_ec2xacct.saltcore.command import Command
from saltext_ec2xacct.saltcore.command import Data
from saltext_ec2xacct.saltcore.command import Mapper
from saltext_ec2xacct.saltcore.command import as_names
from saltext_ec2xacct.saltcore.command import confirmed
from saltext_ec2xacct.saltcore.entry import Aim

Function = Callable[..., object]


class _Rehearsed(Mapping[str, Function]):
    """Core's drivers, with another driver's changes only reported."""

    def __init__(self, loader: Mapping[str, Function]) -> None:
        self._loader = loader

    def __getitem__(self, key: str) -> Function:
        function, (driver, _, name) = self._loader[key], key.partition(".")
        if (driver == DRIVER and entry.is_ours(function)) or not changes_something(name):
            return function
        return lambda *_, **__: {"test": True, "would": name}

    def __iter__(self) -> Iterator[str]:
        return iter(self._loader)

    def __len__(self) -> int:
        return len(self._loader)


def _view(command: Command, **replaced: object) -> Mapper:
    clouds = command.mapper.clouds
    return command.view(clouds=_Rehearsed(clouds) if command.job.test else clouds, **replaced)


def _less_test(command: Command, kwargs: Data | None) -> Data:
    """Drop the ``test`` of a client's call. On the command line it is a plain argument."""
    cli = jobs.is_cli(command.opts)
    return {key: value for key, value in (kwargs or {}).items() if cli or key != "test"}


def do_action(command: Command, names: object, kwargs: Data) -> Data:
    """Run an action on instances by name or id."""
    name, asked, kwargs = str(command.opts["action"]), as_names(names), _less_test(command, kwargs)
    texts = [str(key) for key in asked]
    if command.mapper in confirmed:
        targets, theirs = confirmed.pop(command.mapper)
    else:
        theirs = command.others().map_providers_parallel()
        wanted_id = values.word(kwargs.get("instance_id") or "", "instance_id") or None
        foreign = texts if command.job.foreign else names_in(theirs)
        targets = selection.plan(command, Action(name, texts, wanted_id, foreign))
    if targets and f"{DRIVER}.{name}" not in command.mapper.clouds:
        command.job.fail(f"The {DRIVER} driver has no action {name!r}.")
    listed = command.merged(theirs, selection.listed(targets))
    view = _view(command, map_providers_parallel=lambda: listed)
    ours = {target.label: target for target in targets}
    with entry.aimed(Aim(command.master, command.job, targets=ours)):
        done = command.original(view, [str(n) if str(n) in ours else n for n in asked], kwargs)
    if changes_something(name) and name != "destroy" and (missing := done.get("Not Found")):
        listing = ", ".join(sorted(map(str, missing)))
        command.job.fail(f"{name}: there is no live instance named {listing}.")
    return dict(done)


def do_function(command: Command, prov: str, func: str, kwargs: Data | None) -> Data:
    """Run a function on one provider."""
    aliases = [alias for alias, driver in command.mapper.lookup_providers(prov) if driver == DRIVER]
    with entry.aimed(Aim(command.master, command.job, next(iter(aliases), None))):
        return dict(command.original(_view(command), prov, func, _less_test(command, kwargs)))


def extras(command: Command, extra_: Data) -> object:
    """Run one of the ``cloud`` module's volume functions."""
    command = command.rehearsing(jobs.is_test(extra_.get("test")))
    ours = extra_["provider"].endswith(f":{DRIVER}")
    with entry.aimed(Aim(command.master, command.job, alias_of(extra_["provider"]))):
        return command.original(_view(command), _less_test(command, extra_) if ours else extra_)


def catalogue(command: Command, lookup: str | None) -> Data:
    """List images, sizes or locations, one provider at a time so that each call knows its own."""
    listed: Data = {}
    for alias, driver in sorted(command.mapper.lookup_providers(lookup)):
        view = command.view(lookup_providers=lambda _lookup, only=(alias, driver): {only})
        with entry.aimed(Aim(command.master, command.job, alias)):
            for key, drivers in command.original(view, lookup).items():
                listed.setdefault(key, {}).update(drivers)
    return listed
