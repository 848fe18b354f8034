"""Settings that are refused before any call."""

import re

import pytest
import salt.utils.yaml
from hypothesis import given
from hypothesis import strategies as st

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity import settings
from saltext_ec2xacct.settings import provider_keys

ROLE = "arn:aws:iam::111111111111:role/salt"


def parse(text):
    return settings.parse(salt.utils.yaml.safe_load(text.replace("ROLE", ROLE)), "Provider 'prod'")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("id: AKIA", "part of a key pair. Add key"),
        ("key: hush", "part of a key pair. Add id"),
        ("token: hush", "Add id and key"),
        ("{id: '', key: ''}", "has an empty id and key"),
        ("aws_profile: ''", "has an empty aws_profile"),
        ("{id: AK IA, key: hush}", "stray character"),
        ("{id: AKIA, key: [hush]}", "key must be text"),
        ("{aws_profile: ops, id: AKIA, key: hush}", "Keep one source"),
        ("aws-profile: ops", "Write aws_profile"),
        ("allowed_account_id: 111111111111", "Write allowed_account_ids"),
        ("forbiden_account_ids: [111111111111]", "Write forbidden_account_ids"),
        ("rolearn: ROLE", "Write role_arn"),
        ("assume_role: {role_arn: ROLE}", "Write role_arn"),
        ("role_arn: ''", "role_arn is empty"),
        ("role_arn: []", "role_arn is empty"),
        ("role_arn: [ROLE, null]", "item 2: role_arn must be text"),
        ("role_arn: arn:aws:iam::111111111111:user/salt", "is not a role's ARN"),
        ("role_arn: [{role_arn: ROLE, session_name: x}]", "'session_name' is not one of"),
        ("role_arn: [ROLE, 'arn:aws-cn:iam::111111111111:role/x']", "cannot cross partitions"),
        ("external_id: hush", "has external_id but no role_arn"),
        ("{role_arn: ROLE, external_id: hush hush}", "external_id must be 2 to 1224"),
        ("{role_arn: ROLE, role_session_name: é1}", "role_session_name must be 2 to 64"),
        ("{role_arn: ROLE, source_identity: 'aws:me'}", "source_identity must be 2 to 256"),
        ("{role_arn: ROLE, role_duration: 899}", "900 or more"),
        ("{role_arn: ROLE, role_duration: 43201}", "from 900 to 43200"),
        ("{role_arn: ROLE, role_duration: 1h}", "role_duration (seconds) must be a number"),
        ("{role_arn: [ROLE, ROLE], role_duration: 3601}", "item 2: AWS limits a chained role"),
        ("{role_arn: ROLE, role_tags: {a: x, A: y}}", "differ only in case"),
        ("{role_arn: ROLE, role_tags: {a: yes}}", "Put it in quotes"),
        (f"{{role_arn: ROLE, role_tags: {dict.fromkeys(range(51), 'x')}}}", "allows 50 tags"),
        ("{role_arn: ROLE, role_policy: '{'}", "is not a JSON policy"),
        (f"{{role_arn: ROLE, role_policy: {{Id: {'x' * 2048}}}}}", "STS allows 2048"),
        ("{role_arn: ROLE, sts_region: eu-west-1a}", "is a zone"),
        (
            "{role_arn: [{role_arn: ROLE, source_identity: ann}, ROLE], source_identity: bob}",
            "source_identity change along a chain",
        ),
        ("allowed_account_ids: []", "allowed_account_ids is empty"),
        ("allowed_account_ids: [012345670123]", "put the id in quotes"),
        ("forbidden_account_ids: 001234567012", "put the id in quotes"),
        ("forbidden_account_ids: [prod]", "is not a 12-digit account id"),
        ("service_url: https://example.com", "A URL goes in endpoint"),
        ("aws_read_timeout: 0", "aws_read_timeout must be 0.01 or more"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_without_its_secret(text, said):
    with pytest.raises(ConfigError, match=re.escape(said)) as caught:
        parse(text)

    assert str(caught.value).startswith("Provider 'prod'")
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "ids",
    [
        "[111111111111, '012345670123']",
        "111111111111, 012345670123",
        "[1111-1111-1111, 0123-4567-0123]",
    ],
)
def test_account_ids_may_be_numbers_text_or_as_the_console_shows_them(ids):
    assert parse(f"allowed_account_ids: {ids}").allowed == ("111111111111", "012345670123")


def test_null_unsets_what_a_provider_extends():
    identity = parse("{id: null, key: null, aws_profile: ops, role_arn: null, profiles: {}}")

    assert (identity.source.profile, identity.hops) == ("ops", ())


def test_an_identity_prints_no_secret():
    assert "hush" not in repr(
        parse("{id: a, key: hush, token: hush, role_arn: ROLE, external_id: hush}")
    )


KEYS = st.sampled_from([*settings.IDENTITY_KEYS, *provider_keys.CONNECTION])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(ROLE),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_no_other_setting_makes_a_stated_role_vanish(others):
    try:
        identity = settings.parse({**others, "role_arn": ROLE}, "here")
    except ConfigError as error:
        assert str(error).startswith("here")
    else:
        assert [hop.role_arn for hop in identity.hops] == [ROLE]
