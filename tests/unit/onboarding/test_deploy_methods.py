"""What policy and preflight know of the deploys without SSH."""

import pytest

from tests.support.deploying import FINGER
from tests.support.fleet import PROD
from tests.support.launching import only_prod
from tests.unit.onboarding import test_policy as policy
from tests.unit.onboarding import test_preflight as preflight


@pytest.fixture
def prod(fleet):
    only_prod(fleet)
    fleet.provider("prod", deploy=True, master_finger=FINGER)
    return fleet


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"deploy_method": "userdata"}, "GetConsoleOutput DescribeImages"),
        (
            {"deploy_method": "ssm"},
            "ssm:SendCommand ssm:GetCommandInvocation ssm:CancelCommand DescribeImages",
        ),
        ({"deploy_method": "ssm", "deploy": False}, ""),
        ({"auto_enroll": True, "deploy": False}, "GetConsoleOutput"),
    ],
)
def test_the_policy_has_what_a_method_calls(prod, settings, added):
    prod.profile("prod-web", **settings)

    assert policy.actions(policy.run(prod.salt)["role"]) - policy.BASE == set(added.split())


def test_only_the_one_document_can_be_sent_and_only_to_ec2_instances(prod):
    prod.profile("prod-web", deploy_method="ssm")

    allowed = policy.resources(policy.run(prod.salt)["role"], "ssm:SendCommand")

    assert sorted(allowed) == [
        "arn:aws:ec2:*:*:instance/*",
        "arn:aws:ssm:*:*:document/AWS-RunShellScript",
    ]


@pytest.mark.parametrize("method", ["userdata", "ssm"])
def test_a_role_with_only_that_policy_deploys(prod, method):
    prod.profile("prod-web", deploy_method=method)
    statements = policy.run(prod.salt)["role"]["Statement"]
    prod.aws.add_role(PROD, allow=[action for one in statements for action in one["Action"]])

    assert prod.client().profile("prod-web", ["web1"])["web1"]["deployed"]
    assert {call.outcome for call in prod.aws.calls()} == {"ok"}


@pytest.mark.slow
def test_preflight_tells_where_a_method_cannot_work(prod):
    windows = prod.aws.add_image("windows", windows=True)
    running = prod.aws.add_instance(PROD, "old")
    profiles = {
        "prod-web": {"deploy_method": "userdata"},
        "xen": {"deploy_method": "userdata", "size": "t2.micro"},
        "agentless": {"deploy_method": "ssm", "size": "t2.micro"},
        "adopted": {"deploy_method": "ssm", "instance_id": running},
        "windows": {"deploy_method": "userdata", "image": windows},
        "master": {"deploy_method": "ssm", "make_master": True},
    }
    for name, settings in profiles.items():
        prod.profile(name, provider="prod", **settings)
    prod.profiles["workers"] = {"provider": "prod", "auto_enroll": True}
    prod.profiles["named"] = prod.profiles["workers"] | {"minion": {"id": "one"}}
    prod.salt.profiles(prod.profiles)

    report = preflight.run(prod.salt)

    assert sorted(preflight.verdicts(report)) == [
        ("adopted", "deploy", "warn"),
        ("agentless", "deploy", "warn"),
        ("master", "settings", "fail"),
        ("named", "settings", "fail"),
        ("windows", "deploy", "fail"),
        ("xen", "deploy", "warn"),
    ]
    assert "t2.micro is not built on Nitro" in preflight.said(report)
    assert "AmazonSSMManagedInstanceCore" in preflight.said(report)
