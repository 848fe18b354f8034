"""One ``-a`` or ``-f`` call: its arguments, and the account and instance that it is aimed at."""

import functools
import logging
import pathlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from typing import TypeVar

import salt.utils.yaml

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.hosts import targets
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.hosts.targets import Action
from saltext_ec2xacct.hosts.targets import changes_something
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.settings import table

log = logging.getLogger(__name__)
T = TypeVar("T")

_AIMING = ("name", "instance_id")
_SYNONYMS = dict.fromkeys(table.SETTINGS["location"].other_names, "location")


@dataclass
class Call:
    master: Master
    provider: Provider
    function: str
    #: "action", "function", or None when core calls it for ``-d`` or a listing.
    kind: str | None
    #: The name that ``-a`` or ``-d`` was given.
    subject: str | None
    args: dict[str, Any]
    #: Fails the command that made the call, without losing the call's result.
    report_failure: Callable[[str], None]
    #: The instance that ``subject`` has been resolved to already.
    planned: Host | None = None

    def takes(self, *accepted: str, strictly: bool = False) -> None:
        """Check an action's arguments. ``strictly`` makes any unknown one an error."""
        self._check_arguments((*accepted, *_AIMING), strictly)

    def is_function(self, *accepted: str) -> None:
        """Check a function's arguments, and that it is not run as an action."""
        if self.kind == "action":
            raise Failure(f"{self.function} is a function. Run it as -f {self.function} PROVIDER.")
        self._check_arguments(accepted, strictly=False)

    def _check_arguments(self, accepted: tuple[str, ...], strictly: bool) -> None:
        known = (*accepted, "location")
        if self.args.get("location") == "":  # A shell's unset variable leaves it empty.
            raise ConfigError(f"{self.function}: location= is empty. Name a region, or omit it.")
        for key, meant in spelling.unknown_keys(sorted(self.args), known, 0.8, _SYNONYMS).items():
            if key == "test" and changes_something(self.function):
                raise ConfigError(
                    "salt-cloud has no test argument. To rehearse, run "
                    f"salt-run cloud.action {self.function} ... test=True."
                )
            if meant or strictly:
                advice = f"Write {meant}" if meant else f"It takes {', '.join(known)}"
                raise ConfigError(f"{self.function} has no argument {key!r}. {advice}.")
            log.warning("%s ignores the argument %r.", self.function, key)
            del self.args[key]

    def optional(self, key: str, kind: values.Reader[T]) -> T | None:
        value = self.args.get(key)
        return None if values.is_unset(value) else kind(value, f"{self.function}: {key}")

    def word(self, key: str) -> str:
        value = self.optional(key, values.word)
        if not value:
            raise ConfigError(f"{self.function} needs {key}=...")
        return value

    def file(self, key: str) -> bytes:
        path = self.word(key)
        try:
            return pathlib.Path(path).read_bytes()
        except OSError as error:
            raise ConfigError(f"{self.function}: cannot read {path}: {error.strerror}.") from error

    def structured(self, key: str) -> object:
        """Read a list or mapping, which a command line gives as YAML."""
        value = self.args.get(key)
        try:
            return salt.utils.yaml.safe_load(value) if isinstance(value, str) else value
        except salt.utils.yaml.YAMLError as error:
            raise ConfigError(f"{self.function}: {key} is not valid YAML: {error}") from error

    @property
    def default_tags(self) -> dict[str, str]:
        provider = self.provider
        return tags.parse(provider.settings.get("default_tags"), f"{provider.where}: default_tags")

    @property
    def name(self) -> str:
        return self.target.instance.name

    @functools.cached_property
    def target(self) -> Host:
        if self.planned:
            self._refuse_another_aim(self.planned.instance)
            return self.planned
        name = self.subject or self.optional("name", values.text)
        instance_id = self.optional("instance_id", values.word)
        if instance_id and not instances.is_id(instance_id):
            raise ConfigError(f"{self.function}: {instance_id!r} is not an instance id.")
        sought = name or instance_id
        if not sought:
            raise ConfigError(f"{self.function} needs name=NAME or instance_id=ID.")
        action = Action(self.function, [sought], instance_id)
        if self.kind != "function" and changes_something(self.function):
            # This raises unless the bare name means one instance in all accounts.
            targets.of_action(self.master, action)
        regions = [self.region] if self.args.get("location") else []
        return targets.in_provider(self.master, self.provider, action, regions)

    def _refuse_another_aim(self, planned: Instance) -> None:
        """Refuse arguments that contradict the instance that ``-a`` has chosen."""
        for key, kind, fitting in (
            ("location", values.region, (planned.region,)),
            ("name", values.text, (planned.name, planned.id)),
        ):
            value = self.optional(key, kind)
            if value and value not in fitting:
                raise ConfigError(
                    f"{self.subject} is {planned}, which {key}={value} contradicts. "
                    f"To aim with {key}, run -f {self.function} PROVIDER."
                )

    @property
    def instance_id(self) -> str:
        return self.target.instance.id

    @property
    def instance(self) -> Instance:
        """The instance with all its details."""
        planned = self.target.instance
        return planned if len(planned.item) else self.reread()

    def reread(self) -> Instance:
        return instances.get(self.account, self.instance_id)

    @property
    def aimed(self) -> bool:
        return bool(self.subject or self.args.get("name") or self.args.get("instance_id"))

    @property
    def account(self) -> Account:
        """The instance's account and region if the call names one, or else the provider's."""
        if self.aimed:
            return self.provider.account(self.target.instance.region)
        return self.home

    @property
    def home(self) -> Account:
        return self.provider.account(self.region)

    @property
    def region(self) -> str:
        # The location argument beats the main cloud file's location.
        return self.optional("location", values.region) or self.provider.region()

    def fire(self, suffix: str) -> None:
        data = {"name": self.name, "instance_id": self.instance_id}
        place = Place.of(self.target.instance)
        self.master.events.fire(self.name, suffix, f"{suffix} instance", data, place)
