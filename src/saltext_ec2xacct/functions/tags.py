"""The actions on tags. Each is named as the driver names it."""

from collections.abc import Mapping

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.functions import rename
from saltext_ec2xacct.functions.calls import Call


def _resource(call: Call) -> str:
    """Give the id of what to tag, which may be any resource and come under either name."""
    given = call.optional("instance_id", values.word)
    if given and not instances.is_id(given):
        call.args.setdefault("resource_id", call.args.pop("instance_id"))
    return call.optional("resource_id", values.word) or call.instance_id


def set_tags(call: Call) -> list[query.Item]:
    ids = ("instance_id", "resource_id")
    # As in stock, name= is a tag to set if another argument says what to tag.
    aiming = ids if call.subject or call.args.keys() & set(ids) else ("name",)
    wanted = {key: call.args.pop(key) for key in list(call.args) if key not in aiming}
    if isinstance(wanted.get("tags"), Mapping):
        wanted |= wanted.pop("tags")
    if not wanted:
        raise ConfigError("set_tags needs at least one KEY=VALUE.")
    checked, resource_id = tags.parse(wanted, "set_tags"), _resource(call)
    if "Name" not in checked or not instances.is_id(resource_id):
        return tags.write_and_read(call.account, resource_id, checked)
    with rename.free_name(call, checked["Name"], resource_id):
        written = tags.write_and_read(call.account, resource_id, checked)
        rename.set_name(call, resource_id, checked["Name"])
        return written


def get_tags(call: Call) -> list[query.Item]:
    call.takes("resource_id")
    resource_id = _resource(call)
    return tags.read(call.account, resource_id)


def del_tags(call: Call) -> list[query.Item]:
    call.takes("tags", "resource_id")
    keys, resource_id = call.optional("tags", values.comma_words) or [], _resource(call)
    return tags.delete_and_read(call.account, resource_id, keys)
