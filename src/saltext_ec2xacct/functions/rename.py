"""Renames an instance, and what the master holds for it."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator

from saltext_ec2xacct import values
from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.functions.calls import Call
from saltext_ec2xacct.hosts import ownership
from saltext_ec2xacct.hosts import search
from saltext_ec2xacct.hosts import targets
from saltext_ec2xacct.lifecycle import creation

log = logging.getLogger(__name__)


@contextlib.contextmanager
def free_name(call: Call, name: str, instance_id: str, old_name: str = "") -> Iterator[None]:
    """Hold a name that no other live instance has, and the old one beside it."""
    master, config = call.master, call.master.config
    if instances.is_id(name):
        raise ConfigError(f"{call.function}: a name cannot look like an instance id.")
    with master.locks.names([name, old_name or name]):
        unique = config.option("unique_names", True)
        asked = None if unique else [call.provider]
        taken = search.find(config, [name], asked, also=config.usual_regions())
        if taken.missed([call.provider.alias]):
            targets.require_all_listed(taken, call.function, [name])
        unlisted = creation.not_listed_yet(master, name, call.provider.alias)
        for other in filter(None, [*taken.live(name), unlisted]):
            if other.instance.id != instance_id:
                raise Failure(f"{name} is taken by {other}. Choose another name.")
        yield


def rename(call: Call) -> None:
    call.takes("newname")
    master, new_name, target = call.master, call.word("newname"), call.target
    instance, new_tag = target.instance, tags.checked({"Name": new_name}, "rename: newname")
    with free_name(call, new_name, instance.id, instance.name):
        record = master.launches.of_instance(instance, renamed=True)
        host = ownership.host_of(master, target, record)
        key = ownership.key_of(master, target, record, host)
        new_id = host_configs.minion_id(new_name, host.layered)
        moving = key.public_key is not None and new_id != key.id
        if moving and (not values.is_file_name(new_id) or master.keys.read(new_id) is not None):
            raise Failure(f"Minion key {new_id} is taken, or is no file name. Choose another name.")
        tags.write(call.account, instance.id, new_tag)
        if key.doubt:
            log.warning("Minion key %s keeps its name: %s.", key.id, key.doubt)
        if moving:
            master.keys.rename(key.id, new_id)
        master.cache.forget(instance.name, instance.id)
        if (indexed := master.cache.indexed(host.name)) and new_name != host.name:
            master.cache.set_indexed(new_name, {**indexed, "id": new_name})
            if not target.has_namesake:
                master.cache.set_indexed(host.name, None)
        if record and new_name != record.name:
            slot = instance.id if master.launches.latest(new_name, record.alias) else record.slot
            master.launches.write(
                dataclasses.replace(record, name=new_name, key_id=new_id, slot=slot)
            )
            master.launches.drop(record)
