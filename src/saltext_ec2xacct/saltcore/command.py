"""One call of a wrapped method of core's ``Cloud`` or ``Map``."""

import contextlib
import copy
import dataclasses
import functools
import os
import weakref
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any
from typing import TypeAlias

import salt.utils.sdb

from saltext_ec2xacct import values
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.config.cloud import cloud_config_beside
from saltext_ec2xacct.config.sources import lost_ec2
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.saltcore.jobs import Job

#: Core's ``Cloud`` or ``Map``, which has no types.
Mapper: TypeAlias = Any
Options: TypeAlias = MutableMapping[str, Any]
#: Core's data: a host's settings, a result, or a listing by alias, driver and name.
Data: TypeAlias = dict[Any, Any]

#: Copies of a mapper on which core's methods run as if there were no wrappers.
views: weakref.WeakSet[Mapper] = weakref.WeakSet()
#: What salt-cloud has shown in its prompt, and then acts on: our hosts, and other drivers' nodes.
confirmed: weakref.WeakKeyDictionary[Mapper, tuple[list[Host], Data]] = weakref.WeakKeyDictionary()


def has_ec2(opts: Options) -> bool:
    """Tell whether there is an ec2 provider, or a file that may hide one."""
    return any(DRIVER in own for own in opts.get("providers", {}).values()) or lost_ec2(opts)


def configuration(opts: Options, job: Job) -> CloudConfig:
    """Read core's options, restoring any providers that it dropped, and noting a use of ``-L``."""
    narrowed = opts.get("profile") and "assume_yes" not in opts
    folder = os.path.dirname(opts.get("conf_file") or "")
    if narrowed and os.path.isdir(folder):
        # cloud.profile strips every other provider, and names are unique across them all.
        stored = cloud_config_beside(opts["conf_file"])["providers"]
        pillar = {alias: {own.get("driver"): own} for alias, own in job.pillar_providers.items()}
        opts = {**opts, "providers": stored | pillar | dict(opts["providers"])}
    config = CloudConfig(opts)
    if location := opts.get("location"):
        written = config.sources.main.content.get("location")
        usual = salt.utils.sdb.sdb_get(written, opts) if values.is_link(written) else written
        config.location_moved = location != usual
    return config


@contextlib.contextmanager
def local_failures() -> Iterator[None]:
    """Turn a stray exception in the driver's own work into a message."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise Failure(failures.describe(error)) from error


@dataclass
class Command:
    mapper: Mapper
    job: Job
    #: Core's own version of the method.
    original: Callable[..., Any]

    @property
    def opts(self) -> Options:
        opts: Options = self.mapper.opts
        return opts

    @functools.cached_property
    def master(self) -> Master:
        return Master.of(configuration(self.opts, self.job))

    @property
    def config(self) -> CloudConfig:
        return self.master.config

    @property
    def workers(self) -> int:
        """How many hosts to work on at once, or 0 for one at a time in this process."""
        if not self.opts.get("parallel") or self.job.test:
            return 0
        return values.integer(self.opts.get("pool_size") or 2**16, "Cloud option pool_size", 1)

    def restore_providers(self) -> None:
        """Give a client back the providers that core's ``profile`` call has removed from it."""
        providers, whole = self.opts["providers"], self.config.opts["providers"]
        if whole is not providers:
            providers.clear()
            providers.update(whole)

    def rehearsing(self, test: bool) -> "Command":
        """Give this command as a rehearsal, if ``test`` asks for one."""
        return dataclasses.replace(self, job=Job(test=True)) if test and not self.job.test else self

    def view(self, **replaced: object) -> Mapper:
        """Give a copy of the mapper with these attributes replaced."""
        view = copy.copy(self.mapper)
        vars(view).update(replaced)
        views.add(view)
        return view

    def others(self, **replaced: object) -> Mapper:
        """Give a view that has only the other drivers' providers."""
        stripped = {
            alias: {driver: own for driver, own in drivers.items() if driver != DRIVER}
            for alias, drivers in self.opts["providers"].items()
        }
        providers = {alias: drivers for alias, drivers in stripped.items() if drivers}
        return self.view(opts={**self.opts, "providers": providers}, **replaced)

    def merged(self, theirs: Data, ours: Mapping[str, Mapping[Any, object]]) -> Data:
        """Add our nodes, by alias and name, to a listing of core's, and keep core's order."""
        providers = self.opts["providers"]
        drivers = list(dict.fromkeys(driver for own in providers.values() for driver in own))
        merged = {alias: dict(nodes) for alias, nodes in theirs.items()}
        for alias, nodes in ours.items():
            own = merged.setdefault(alias, {})
            own[DRIVER] = {**own.get(DRIVER, {}), **nodes}
        order = {
            alias: (min(map(drivers.index, own), default=0), number)
            for number, (alias, own) in enumerate(providers.items())
        }
        return dict(sorted(merged.items(), key=lambda item: order.get(item[0], (len(drivers), 0))))


def as_names(names: object) -> list[Any]:
    """Give a list of names, for one that a command line has left as comma-separated text."""
    if isinstance(names, str):
        return names.split(",")
    return sorted(names, key=str) if isinstance(names, set) else values.listed(names)
