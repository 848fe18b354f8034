"""The JSON Schemas of provider and profile files, which the package ships for editors."""

import json
import re
from collections.abc import Iterable

from saltext_ec2xacct.settings import table
from saltext_ec2xacct.settings.setting import Setting

_HOST = ("host", "host_or_main", "salt")
_PROVIDER = ("identity", "provider", "provider_or_main", *_HOST)
#: What any key may hold: a way to unset it, or a link that Salt replaces with a value.
_UNSET_OR_LINK = {"anyOf": [{"enum": [None, "", [], {}]}, {"type": "string", "pattern": "^sdb://"}]}


def _properties(settings: Iterable[Setting]) -> dict[str, object]:
    return {setting.name: _schema(setting) for setting in settings}


def _schema(setting: Setting) -> dict[str, object]:
    own = dict(setting.kind.schema)
    keys = setting.keys
    if setting.name == "role_arn":  # Each hop of a chain can have the role options.
        keys = table.SECTIONS["role options"].values()
    if keys:
        own["properties"] = _properties(keys)
        if "array" in own["type"]:
            own["items"] = {"properties": own["properties"]}
    off = [{"const": False}] if setting.off_if_false else []
    return {
        "description": re.sub(r"\[([^]]+)]\([^)]+\)", r"\1", setting.doc),
        **({"default": setting.default} if setting.default or setting.default is False else {}),
        "anyOf": [own, *off, {"$ref": "#/definitions/unset_or_link"}],
    }


def _keys(*scopes: str) -> dict[str, object]:
    return {"properties": _properties(table.SETTINGS[name] for name in table.in_scope(*scopes))}


def _file(title: str, entry: dict[str, object], **definitions: object) -> str:
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated from saltext_ec2xacct.settings. Do not edit.",
        "title": title,
        "type": ["object", "null"],
        "additionalProperties": entry,
        "definitions": {"unset_or_link": _UNSET_OR_LINK, **definitions},
    }
    return _text(schema) + "\n"


def _text(value: object, indent: str = "") -> str:
    """Write JSON with each key's schema on one line, so that a change to a key is a short diff."""
    if not isinstance(value, dict) or "description" in value:
        return json.dumps(value)
    inner = indent + "  "
    items = (f"{inner}{json.dumps(key)}: {_text(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def files() -> dict[str, str]:
    """Give each schema's text by its file's name."""
    one = {"$ref": "#/definitions/provider"}
    # The file may hold other drivers' providers too, whose keys mean other things.
    ours = {"properties": {"driver": {"const": "ec2"}}}
    return {
        "providers.json": _file(
            "salt-cloud providers for the ec2 driver",
            # With anyOf, a validator would mark the whole provider and not the wrong key.
            {"if": {"type": "array"}, "then": {"items": one}, "else": one},
            provider={"type": "object", "if": ours, "then": _keys(*_PROVIDER)},
        ),
        "profiles.json": _file(
            "salt-cloud profiles for the ec2 driver", {"type": "object", **_keys(*_HOST)}
        ),
    }
