"""Translates settings as people write them into requests, by botocore's model of EC2."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from typing import Any
from typing import TypeAlias

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.ec2.query import Params
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import transport

#: One of botocore's shapes, whose attributes depend on its kind.
Shape: TypeAlias = Any

#: Parameters that say one thing in two ways, of which EC2 takes only one.
_RIVALS = (
    {"Arn", "Name"},
    {"AvailabilityZone", "AvailabilityZoneId"},
    {"GroupName", "GroupId"},
)


def shape_of(operation: str, *path: str) -> Shape:
    shape = transport.service_model("ec2").operation_model(operation).input_shape
    for member in path:
        shape = shape.members[member]
    return shape


def spellings(shape: Shape) -> dict[str, str]:
    """Map each name of a structure's members, the Query API's too, to botocore's."""
    names = {}
    for name, member in shape.members.items():
        query = member.serialization.get("queryName") or member.serialization.get("name", name)
        names[query[0].upper() + query[1:]] = name
    return names | {name: name for name in shape.members}


def undotted(value: object, where: str) -> Params:
    """Read ``{"Ebs.VolumeSize": 40}`` as ``{"Ebs": {"VolumeSize": 40}}``, one level down."""
    result: Params = {}
    for key, item in values.mapping(value, where).items():
        head, _, rest = str(key).partition(".")
        item = {rest: item} if rest else item
        earlier = result.get(head)
        if earlier is None or item is None:
            result[head] = earlier if item is None else item
        elif (
            isinstance(earlier, Mapping) and isinstance(item, Mapping) and not {*earlier} & {*item}
        ):
            result[head] = {**earlier, **item}
        else:
            raise ConfigError(f"{where}: {key} is given twice. Keep one.")
    return result


def fit(value: object, shape: Shape, where: str) -> Any:
    """Convert a YAML value to what a parameter of this shape takes."""
    kind = shape.type_name
    if kind == "structure":
        return _structure(value, shape, where)
    if kind == "list":
        return values.listed(
            [
                fit(item, shape.member, f"{where}: item {number}")
                for number, item in enumerate(_items(value, where), 1)
            ]
        )
    if kind == "boolean":
        return values.boolean(value, where)
    if kind in ("integer", "long"):
        return values.integer(value, where)
    if kind in ("double", "float"):
        return values.number(value, where)
    if kind == "timestamp":
        return _timestamp(value, where)
    # Instance types appear too often for an installed botocore to know them all.
    if getattr(shape, "enum", None) and shape.name != "InstanceType":
        return _enumerated(value, shape.enum, where)
    return values.text(value, where)


def _enumerated(value: object, allowed: list[str], where: str) -> str:
    written = values.word(value, where).lower()
    for candidate in allowed:
        if candidate.lower() == written:
            return candidate
    shown = allowed if len(allowed) < 12 else [spelling.nearest(written, allowed, 0) or "", "..."]
    raise ConfigError(
        f"{where} must be one of: {', '.join(shown)}. A very new value needs a newer botocore."
    )


def _structure(value: object, shape: Shape, where: str) -> Params:
    names, result = spellings(shape), {}
    for key, item in undotted(value, where).items():
        name = names.get(key)
        if name is None:
            guess = spelling.unknown_keys([key], names, 0.7)[key]
            raise ConfigError(
                f"{where}: EC2 has no parameter {key!r} here. "
                + (f"Write {guess}." if guess else "A very new one needs a newer botocore.")
            )
        if name in result:
            raise ConfigError(f"{where}: {name} is given under two of its names. Keep one.")
        if name == "NoDevice":  # Its presence is the instruction, and its value must be empty.
            if str(item).lower() != "false":
                result[name] = ""
        elif not values.is_unset(item):
            fitted = fit(item, shape.members[name], f"{where}: {key}")
            result |= values.without_unset({name: fitted})
    return result


def _items(value: object, where: str) -> list[object]:
    if isinstance(value, Mapping) and all(re.match(r"[0-9]{1,9}(\.|$)", str(key)) for key in value):
        numbered = undotted(value, where)
        value = [numbered[key] for key in sorted(numbered, key=int)]
    return values.listed(value)


def _timestamp(value: object, where: str) -> str:
    import botocore.utils

    try:
        return str(botocore.utils.parse_to_aware_datetime(values.text(value, where)).isoformat())
    except (ValueError, RuntimeError, OverflowError):
        raise values.wrong_kind(where, "a time such as 2030-01-31T12:00:00Z", value) from None


def check(operation: str, params: Params, where: str) -> None:
    import botocore.validate

    report = botocore.validate.ParamValidator().validate(params, shape_of(operation))
    if report.has_errors():
        raise ConfigError(f"{where}: {report.generate_report()}")


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Params:
    """Merge mappings, and the block device mappings of one device. Replace any other list."""
    displaced = {name for rivals in _RIVALS if rivals & over.keys() for name in rivals}
    result = {key: value for key, value in base.items() if key not in displaced}
    for key, value in over.items():
        if key == "BlockDeviceMappings":
            result[key] = _by_device([*result.get(key, ()), *value])
        elif isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def _by_device(mappings: list[Params]) -> list[Params]:
    found: dict[str | None, Params] = {}
    for mapping in mappings:
        earlier = found.get(mapping.get("DeviceName"), {})
        both_ebs = "Ebs" in earlier and "Ebs" in mapping
        found[mapping.get("DeviceName")] = merged(earlier, mapping) if both_ebs else mapping
    return list(found.values())


def as_query(operation: str, params: Params) -> Params:
    """Give the flat parameters that go on the wire."""
    import botocore.serialize

    serializer = botocore.serialize.create_serializer("ec2", include_validation=False)
    operation_model = transport.service_model("ec2").operation_model(operation)
    return dict(serializer.serialize_to_request(params, operation_model)["body"])


def parsed(operation: str, root: ET.Element) -> Params:
    """Give a reply in botocore's names and types, as a request would take its values."""
    import botocore.parsers

    shape = transport.service_model("ec2").operation_model(operation).output_shape
    reply = {"body": ET.tostring(root), "headers": {}, "status_code": 200}
    return dict(botocore.parsers.create_parser("ec2").parse(reply, shape))
