"""What a command asks for, and the instances that it turns out to mean."""

from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2.instances import Instance

_READING = ("avail_", "describe_", "get_", "list_", "show_", "ssm_describe_")


def changes_something(function: str) -> bool:
    """Tell from its name whether a driver's function is more than a read."""
    return not function.startswith(_READING) and function not in ("volume_list", "whoami")


@dataclass(frozen=True)
class Create:
    hosts: Sequence[HostConfig]
    #: Whether to check what is otherwise left to the launch, for a command that will make none.
    rehearsal: bool = False


@dataclass(frozen=True)
class Action:
    """An action, such as ``destroy`` or ``stop``, on instances that exist."""

    name: str
    #: Names or ids to seek in every provider, or hosts whose provider alone may be touched.
    subjects: Sequence[str | HostConfig]
    #: The id that the instance must have as well.
    instance_id: str | None = None
    #: The names that are known to be another driver's, and so need not be ruled out here.
    foreign: Collection[str] = ()


@dataclass(frozen=True)
class Target:
    """The one instance that a name stands for."""

    #: What it was asked for by.
    key: str
    alias: str
    instance: Instance
    #: Whether the name is live elsewhere too; None if that has not been asked.
    has_namesake: bool | None = None
    #: Whether some provider could not be asked about that.
    doubtful: bool = False
    #: The settings of the map's entry for it that bear on a destroy.
    settings: Mapping[str, object] = field(default_factory=dict)
    #: False for one that EC2 has forgotten, and that is known only from its launch record.
    listed: bool = True
