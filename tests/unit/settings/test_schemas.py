"""The JSON Schemas accept what the driver does, and every file that the manual shows."""

import importlib.resources
import json
import re

import jsonschema
import pytest
import yaml

from reference.files import ROOT
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import table

PACKAGE = importlib.resources.files("saltext_ec2xacct")
SCHEMAS = {
    kind: json.loads((PACKAGE / "schemas" / f"{kind}.json").read_text())
    for kind in ("providers", "profiles")
}
VALUES = [
    *(None, True, False, 0, 1, 40, 1000, 0.5, 111122223333, "", "40", " 1e3 ", "Yes", "text"),
    *("ssm", "eu-west-1", "a,b", "f" * 64, "https://a.example/b", "{}", [], {}, ["a"], {"a": "b"}),
]


def faults(kind, document):
    validator = jsonschema.Draft7Validator(SCHEMAS[kind])
    return [error.json_path for error in validator.iter_errors(document)]


def is_read(setting, value):
    try:
        setting.read(value, setting.name)
    except ConfigError:
        return False
    return True


def kind_of(caption, document):
    """Tell a provider file from a profile file, by its caption or else by its keys."""
    if caption:
        return next((kind for kind in SCHEMAS if f"cloud.{kind}" in caption), None)
    keys = {key for entry in document.values() if isinstance(entry, dict) for key in entry}
    return (
        "providers" if "driver" in keys else "profiles" if keys & {"provider", "extends"} else None
    )


def files_of_the_manual():
    block = r"```(?:\{code-block\} )?yaml\n(?::caption: (.*)\n)?((?s:.*?))```"
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for caption, text in re.findall(block, page.read_text()):
            if (
                "{{" in text
                or "{%" in text
                or not isinstance(document := yaml.safe_load(text), dict)
            ):
                continue
            if kind := kind_of(caption, document):
                yield page.name, kind, document
            elif not caption and document.keys() <= table.SETTINGS.keys():  # A part of a profile.
                yield page.name, "profiles", {"web": document}
    for kind in SCHEMAS:
        yield (
            "example",
            kind,
            yaml.safe_load((PACKAGE / f"sandbox/example/cloud.{kind}").read_text()),
        )


@pytest.mark.parametrize("kind", SCHEMAS)
def test_it_is_a_schema(kind):
    jsonschema.Draft7Validator.check_schema(SCHEMAS[kind])


def test_every_provider_and_profile_file_of_the_manual_is_valid():
    found = list(files_of_the_manual())

    assert {("README.md", "providers"), ("deploy.md", "profiles")} <= {f[:2] for f in found}
    assert [(page, at) for page, kind, document in found for at in faults(kind, document)] == []


def test_an_editor_accepts_each_value_that_a_reader_does():
    keys = SCHEMAS["providers"]["definitions"]["provider"]["then"]["properties"]
    whole, refused = jsonschema.Draft7Validator(SCHEMAS["providers"]), []
    for name, schema in keys.items():
        setting, validator = table.SETTINGS[name], whole.evolve(schema=schema)
        if not is_read(setting, object()):  # Otherwise it is passed on, and checked later.
            refused += [
                (name, v) for v in VALUES if is_read(setting, v) and not validator.is_valid(v)
            ]

    assert refused == []


@pytest.mark.parametrize(
    ("kind", "entry", "valid"),
    [
        ("profiles", {"my_own_key": [1], "ssh_port": "sdb://vault/port", "volumes": False}, True),
        ("profiles", {"ssh_port": "twenty-two"}, False),
        ("profiles", {"deploy_method": "telnet"}, False),
        ("profiles", {"tag": ["team"]}, False),
        ("profiles", {"keyname": True}, False),
        ("profiles", {"volumes": [{"device": "/dev/sdf", "size": "large"}]}, False),
        ("profiles", {"spot_config": {"type": "sometimes"}}, False),
        ("providers", {"driver": "ec2", "role_arn": [{"role_duration": 60}]}, False),
        ("providers", {"extends": "org:ec2", "enabled": "perhaps"}, False),
        ("providers", [{"driver": "ec2", "enabled": "perhaps"}], False),
        ("providers", {"driver": "vmware", "tag": ["theirs"]}, True),
    ],
)
def test_an_editor_marks_a_wrong_value_and_no_unknown_key(kind, entry, valid):
    assert (faults(kind, {"web": entry}) == []) is valid


def test_a_wrong_provider_is_marked_at_its_key():
    wrong = {"driver": "ec2", "enabled": "perhaps"}
    found = faults("providers", {"a": wrong, "b": [wrong]})

    assert sorted(found) == ["$.a.enabled", "$.b[0].enabled"]
