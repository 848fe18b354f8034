"""The source reads no setting that is not declared, and one declaration is all that it takes."""

import ast
import collections
import pathlib
import re

import pytest
import salt

from reference import entry_points
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.settings import kinds
from saltext_ec2xacct.settings import table
from saltext_ec2xacct.settings.setting import Setting
from tests.support import applying

ALL = [found for setting in table.SETTINGS.values() for found in (setting, *setting.keys)]
SOURCES = [
    path
    for path in entry_points.PACKAGE.rglob("*.py")
    if path.parent.name != "settings" and "sandbox" not in path.parts[-3:]
]
#: What the source calls the settings of a host or a provider, and Salt's options.
OF_A_HOST = re.compile(r"(\b(settings|layered|vm|raw)|\.profile)$")
OF_SALT = re.compile(r"(opts|opts__|\.main\.content)$")
#: Core puts these in a host itself.
FROM_CORE = {"name", "profile", "os"}
#: Salt's own options that its files of defaults lack, at least in some release.
OF_SOME_SALTS = {
    *("__master_opts__", "cluster_id", "cluster_pki_dir", "keys.cache_driver", "mmap_key_id_size"),
    *("pillar.cache_driver", "roster_defaults", "ext_pillar_first"),
    "cluster_isolated_filesystem",
}


def keys_read(source):
    """Yield each literal key that the source looks up, and whether that is in Salt's options."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(ast.Name("table"), "read"), [_, ast.Constant(key), *_]):
                yield key, False
            case ast.Call(ast.Attribute(owner, "option"), [ast.Constant(key), *_]):
                if ast.unparse(owner).endswith("config"):
                    yield key, False
            case ast.Subscript(owner, ast.Constant(str(key)), ast.Load()) | ast.Call(
                ast.Attribute(owner, "get" | "as_written"), [ast.Constant(str(key)), *_]
            ):
                if OF_A_HOST.search(name := ast.unparse(owner)) or OF_SALT.search(name):
                    yield key, bool(OF_SALT.search(name))


@pytest.fixture(scope="module")
def undeclared():
    files = ("config/__init__.py", "utils/parsers.py", "utils/cloud.py", "cloud/__init__.py")
    text = "".join(pathlib.Path(salt.__path__[0], f).read_text() for f in files)
    salts = {*re.findall(r'"([\w.]+)"', text), *OF_SOME_SALTS}
    ours = {setting.name for setting in ALL} | FROM_CORE
    return lambda source: [
        key for key, in_opts in keys_read(source) if key not in (ours | salts if in_opts else ours)
    ]


def test_every_setting_that_is_read_is_declared(undeclared):
    found = [(path.name, key) for path in SOURCES for key in undeclared(path.read_text())]

    assert not found, f"Declare these in settings/, or add Salt's own to OF_SOME_SALTS: {found}"


@pytest.mark.parametrize(
    "read",
    [
        'settings["novel"]',
        'host.settings().raw.get("novel")',
        'host.layered.get("novel", 1)',
        'host.vm["novel"]',
        'provider.settings.get("novel")',
        'table.read(profile, "novel", where)',
        'master.config.option("novel")',
        'config.opts.get("novel")',
    ],
)
def test_each_way_to_read_an_undeclared_setting_is_noticed(undeclared, read):
    assert undeclared(read) == ["novel"]


def test_every_setting_of_ours_is_read():
    source = "".join(path.read_text() for path in SOURCES)
    unread = [
        setting.name
        for setting in ALL
        if not (setting.parameter or setting.login_option or setting.scope == "salt")
        and f'"{setting.name}"' not in source
        and not re.match("wait_for_(ip|spot)_", setting.name)  # Settings.pace() spells these.
    ]

    assert unread == []


def test_no_name_has_two_meanings():
    declared = [setting for section in table.SECTIONS.values() for setting in section.values()]
    names = collections.Counter(n for s in declared for n in (s.name, *s.other_names))

    assert [name for name, count in names.items() if count > 1] == []


def test_each_parameter_is_one_that_ec2_has():
    places = {
        ("RunInstances",): table.SETTINGS,
        ("CreateVolume",): table.within("volumes"),
    }
    for place, declared in places.items():
        for setting in declared.values():
            assert not setting.parameter or model.shape_of(*place, *setting.parameter.split("."))


def test_a_setting_that_looks_like_a_secret_is_declared_one():
    alike = re.compile("(^|_)(password|secret|token)$")

    assert [s.name for s in ALL if alike.search(s.name) and not s.secret] == []


def test_a_default_cannot_be_changed_by_whoever_reads_it():
    table.read({}, "tag", "web")["team"] = "shop"

    assert table.read({}, "tag", "web") == {}


def test_one_declaration_has_a_setting_checked_launched_and_compared(fleet, ec2, monkeypatch):
    host_id = Setting(
        "host_id",
        kinds.WORD,
        "The dedicated host to launch on.",
        scope="host",
        parameter="Placement.HostId",
        listed_at="placement/hostId",
    )
    monkeypatch.setitem(table.SETTINGS, "host_id", host_id)
    hosts = ec2.allocate_hosts(AvailabilityZone="us-east-1a", InstanceType="t3.micro", Quantity=2)
    first, second = hosts["HostIds"]

    fleet.profile("prod-web", host_id=[first])
    assert "host_id must be text" in applying.apply(fleet, exits=1)["error"]

    fleet.profile("prod-web", host_id=first)
    applying.apply(fleet)
    assert applying.described(ec2)["Placement"]["HostId"] == first

    fleet.profile("prod-web", host_id=second)
    assert applying.differences(applying.plan(fleet)) == {
        "host_id": (first, second, "new_instance")
    }
