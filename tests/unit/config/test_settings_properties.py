"""Any YAML value, anywhere in a profile, gives a valid request or a message that names its key."""

import botocore.validate
import pytest
from hypothesis import given
from hypothesis import settings
from hypothesis import strategies as st

from saltext_ec2xacct.config import keys
from saltext_ec2xacct.deploy import login
from saltext_ec2xacct.ec2 import interfaces
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import request
from saltext_ec2xacct.ec2 import spec
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.settings import table
from tests.support.sampling import WHOLE

EXAMPLES = 200 if WHOLE else 50
WHERE = "Profile 'web'"
USUAL = {"image": "ami-1", "size": "t3.micro", "subnetid": "subnet-1", "deploy": False}
AWKWARD = [
    *(None, True, False, 0, 1, -1, 40, 0.1, 1e308, 10**400, float("nan"), float("inf")),
    *("", " ", "0", "40", "1e999", "true", "gp3", "stop", "\x00", "\ud800", "é", "٤٠", "[", "a: b"),
    *("2030-01-31", "9" * 30, "x" * 300, b"\xff", [], {}, [[]], [None], {None: None}, {1}),
]

scalars = st.one_of(
    st.sampled_from(AWKWARD),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.dates(),
    st.datetimes(),
)
names = st.one_of(st.text("ab.1", max_size=4), st.integers(0, 3), st.none(), st.booleans())
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=4,
)


class EveryNameExists:
    """Stands in for Lookups."""

    def template_interfaces(self, *_):
        return []

    def __getattr__(self, _):
        return lambda *_: "found-1"


def require_valid(operation, params):
    report = botocore.validate.ParamValidator().validate(params, model.shape_of(operation))
    assert not report.has_errors(), report.generate_report()
    for value in model.as_query(operation, params).values():
        str(value).encode()


def check(held):
    """Gives the request, or None after checking the message."""
    profile = Settings(WHERE, USUAL | held, lambda warning: warning.encode(errors="replace"))
    try:
        login.parse(profile)
        source = spec.user_data_source(profile)
        parsed = spec.parse(profile, "web1", source.encode() if isinstance(source, str) else source)
        resolved = request.resolve(parsed, EveryNameExists())
    except ConfigError as error:
        assert str(error).startswith(WHERE)
        assert any(key in str(error) for key in held), error
        return None
    ids = [None if one.made_by_launch else "eni-1" for one in resolved.interfaces]
    params = resolved.with_interfaces(ids)
    # botocore encodes user data, from text or bytes, before it validates.
    assert isinstance(params.pop("UserData", ""), str | bytes)
    require_valid("RunInstances", params)
    for interface in resolved.interfaces:
        if interface.made_beforehand:
            require_valid("CreateNetworkInterface", interfaces.creation_request(interface, {}))
    for volume in parsed.volumes:
        require_valid("CreateVolume", volume.request | {"AvailabilityZone": "us-east-1a"})
    return params


def paths(shape, prefix=""):
    """The dotted name of every parameter under a shape."""
    if shape.type_name == "list":
        yield from paths(shape.member, f"{prefix}1.")
    elif shape.type_name == "structure":
        for name, member in shape.members.items():
            yield f"{prefix}{name}"
            yield from paths(member, f"{prefix}{name}.")


def places():
    """For each part of a profile: the keys it has, and the profile with one of them set."""
    run = model.shape_of("RunInstances")
    return {
        "profile": ([*keys.HOST, *keys.HOST_OR_MAIN], lambda part: part),
        "launch_options": ([*paths(run)], lambda part: {"launch_options": part}),
        "block_device_mappings": (
            [*paths(run.members["BlockDeviceMappings"].member), "tag"],
            lambda part: {"block_device_mappings": [{"DeviceName": "/dev/sdf"} | part]},
        ),
        "network_interfaces": (
            [*paths(run.members["NetworkInterfaces"].member), *table.within("network_interfaces")],
            lambda part: {"network_interfaces": [{"DeviceIndex": 0} | part]},
        ),
        "volumes": (
            list(volumes.KEYS),
            lambda part: {"volumes": [{"device": "/dev/sdf", "size": 1} | part]},
        ),
        "spot_config": (
            ["spot_price", "type", "interruption_behavior", "tag"],
            lambda part: {"spot_config": part},
        ),
    }


PARTS = (
    "profile",
    "launch_options",
    "block_device_mappings",
    "network_interfaces",
    "volumes",
    "spot_config",
)


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_every_key_with_every_awkward_value(part):
    known, profile_with = places()[part]

    outcomes = {check(profile_with({key: value})) is None for key in known for value in AWKWARD}

    assert outcomes == {True, False}


@pytest.mark.slow
@pytest.mark.sampled
@pytest.mark.parametrize("part", PARTS)
def test_any_values_together(part):
    known, profile_with = places()[part]

    @settings(max_examples=EXAMPLES)
    @given(st.dictionaries(st.sampled_from(known), anything, min_size=1, max_size=3))
    def holds(values):
        check(profile_with(values))

    holds()


@given(st.integers(1, 65536), st.booleans(), st.booleans(), st.booleans())
def test_quotes_and_dots_do_not_change_the_request(size, encrypted, quoted, dotted):
    ebs = {"VolumeSize": size, "Encrypted": encrypted}
    written = {key: str(value) if quoted else value for key, value in ebs.items()}
    entry = {f"Ebs.{key}": written[key] for key in written} if dotted else {"Ebs": written}

    params = check({"block_device_mappings": [{"DeviceName": "/dev/sdf"} | entry]})

    assert params["BlockDeviceMappings"] == [{"DeviceName": "/dev/sdf", "Ebs": ebs}]


@pytest.mark.sampled
@settings(max_examples=EXAMPLES)
@given(
    st.dictionaries(
        st.sampled_from([*table.in_scope("identity", "provider"), "location"]), anything, max_size=2
    )
)
def test_any_provider_gives_an_identity_and_regions_or_a_message(held):
    role = {"role_arn": "arn:aws:iam::111111111111:role/salt"}
    provider = Provider("prod", role | held, {}, lambda: "master")
    try:
        assert provider.identity.source.kind
        assert all(region.isascii() for region in provider.regions())
    except ConfigError as error:
        assert str(error).startswith("Provider 'prod'")
