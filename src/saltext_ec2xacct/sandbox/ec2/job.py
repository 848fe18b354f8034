"""One EC2 call, with what its handler needs."""

import re
import secrets
import time
import xml.etree.ElementTree as ET
from collections.abc import Callable
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.wire import Params
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.world import Place
from saltext_ec2xacct.sandbox.world import World

Filters = list[tuple[str, list[str]]]

#: Characters that a tag can hold, and XML cannot.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_FOUND = {
    "i": "InvalidInstanceID.NotFound",
    "vol": "InvalidVolume.NotFound",
    "eni": "InvalidNetworkInterfaceID.NotFound",
    "eipalloc": "InvalidAllocationID.NotFound",
    "snap": "InvalidSnapshot.NotFound",
    "ami": "InvalidAMIID.NotFound",
    "subnet": "InvalidSubnetID.NotFound",
    "sg": "InvalidGroup.NotFound",
}


@dataclass
class Job:
    """Handlers give the XML inside the reply's root, less the request id."""

    world: World
    account: str
    region: str
    action: str
    params: Params
    admin: bool = False

    @property
    def place(self) -> Place:
        return self.world.places[self.account, self.region]

    @property
    def store(self) -> Any:
        return backend.store("ec2", self.account, self.region)

    def members(self, name: str) -> list[str]:
        return wire.members(self.params, name)

    def structures(self, name: str) -> list[Params]:
        return wire.structures(self.params, name)

    def moto(self, params: Params | None = None, action: str | None = None) -> ET.Element:
        sent = {**(self.params if params is None else params), "Action": action or self.action}
        reply = backend.call_ec2(self.account, self.region, sent | {"Version": "2016-11-15"})
        root = ET.fromstring(re.sub(rb' xmlns="[^"]*"', b"", reply.body))
        if reply.status >= 300:
            code, message = root.findtext(".//Code") or "", root.findtext(".//Message") or ""
            raise Refusal(code, message, reply.status)
        for parent in root.iter():
            for child in list(parent):
                empty_tags = child.tag == "tagSet" and not len(child)
                if child.tag == "requestId" or (
                    empty_tags and parent.tag != "DescribeTagsResponse"
                ):
                    parent.remove(child)
        return root

    def passed_on(self) -> bytes:
        return inside(self.moto())

    def note_birth(self, resource_id: str) -> None:
        if not self.admin:
            self.place.born[resource_id] = time.monotonic()

    def is_known(self, resource_id: str) -> bool:
        return self.admin or self.place.age(resource_id) >= self.world.habits.unknown_for

    def is_in(self, resource_id: str, state: str) -> bool:
        """Tell whether a resource is passing through a state that ``transitions`` began."""
        return (resource_id, state) in self.place.transitions

    def is_pending(self, instance: Any) -> bool:
        young = self.place.age(instance.id) < self.world.habits.pending_for
        young = young or self.is_in(instance.id, "pending")
        return bool(instance.state == "pending" or (young and instance.state == "running"))

    def instance(self, instance_id: str) -> Any:
        found = self.store.get_instance_by_id(instance_id)
        if found is None:
            raise not_found(instance_id)
        return found

    def template(self) -> dict[str, Any]:
        """Give the data of the launch template that the call names, if it names one."""
        named = {
            key.removeprefix("LaunchTemplate."): value
            for key, value in self.params.items()
            if key.startswith("LaunchTemplate.")
        }
        return self.store._get_template_from_args(named).data if named else {}

    def filters(self) -> Filters:
        found = [(f.get("Name", ""), wire.members(f, "Value")) for f in self.structures("Filter")]
        sent = [value for _, values in found for value in values]
        if len(sent) > 200 or any(len(value) > 255 for value in sent):
            raise Refusal("FilterLimitExceeded", "The filters have too many or too long values.")
        return found


def inside(root: ET.Element) -> bytes:
    return "".join(ET.tostring(child, encoding="unicode") for child in root).encode()


def document(value: Mapping[str, Any]) -> bytes:
    return wire.xml(value).encode()


def storable(texts: Mapping[str, str]) -> Params:
    """Replace the characters that no reply could carry."""
    return {_NOT_XML.sub("\ufffd", key): _NOT_XML.sub("\ufffd", texts[key]) for key in texts}


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(9)[:17]}"


def not_found(resource_id: str) -> Refusal:
    code = _NOT_FOUND.get(resource_id.partition("-")[0], "InvalidID")
    return Refusal(code, f"The ID '{resource_id}' does not exist")


def invalid(message: str) -> Refusal:
    return Refusal("InvalidParameterValue", message)


def clash(message: str) -> Refusal:
    return Refusal("InvalidParameterCombination", message)


def matcher(patterns: list[str]) -> Callable[[str | None], bool]:
    """Make a test for a filter's values. Unlike moto, take only ``*`` and ``?`` as wildcards."""

    def translated(pattern: str) -> str:
        parts = re.findall(r"\\.|.", pattern, re.DOTALL)
        return "".join({"*": ".*", "?": "."}.get(part) or re.escape(part[-1]) for part in parts)

    compiled = re.compile("|".join(map(translated, patterns)), re.DOTALL)
    return lambda value: value is not None and compiled.fullmatch(value) is not None


def put(parent: ET.Element, path: str, text: str) -> None:
    element = parent.find(path)
    (ET.SubElement(parent, path) if element is None else element).text = text
