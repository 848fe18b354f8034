"""ec2xacct.preflight, in process against the sandbox."""

import json
from unittest import mock

import pytest

from saltext_ec2xacct.output import ec2xacct as outputter
from saltext_ec2xacct.runners import ec2xacct
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.launching import Network
from tests.support.launching import launch
from tests.support.launching import only_prod

pytestmark = pytest.mark.slow

EC2 = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}


def run(salt, *args, **kwargs):
    opts = {"conf_file": str(salt.config_dir / "master")}
    with mock.patch.multiple(ec2xacct, __opts__=opts, __context__={}, create=True):
        return ec2xacct.preflight(*args, **kwargs)


def verdicts(report):
    """Whatever did not pass."""
    rows = (row for row in report["checks"] if row["result"] != "pass")
    return [(row["profile"] or row["provider"], row["check"], row["result"]) for row in rows]


def said(report):
    return " ".join(row["detail"] for row in report["checks"])


def add_instance_profile(fleet, statements):
    iam = fleet.aws.client("iam", DEV)
    arn = iam.create_instance_profile(InstanceProfileName="web")["InstanceProfile"]["Arn"]
    if statements:
        trust = json.dumps({"Version": "2012-10-17", "Statement": statements})
        iam.create_role(RoleName="web", AssumeRolePolicyDocument=trust)
        iam.add_role_to_instance_profile(InstanceProfileName="web", RoleName="web")
    return arn


def test_a_size_that_does_not_exist_fails(fleet):
    fleet.profile("dev-web", size="t3.mciro")

    report = run(fleet.salt)

    assert ("dev-web", "names", "fail") in verdicts(report)
    assert "Did you mean t3.micro?" in said(report)


def test_every_listed_size_subnet_and_market_is_checked(fleet):
    ec2 = only_prod(fleet)
    first, second = Network(ec2, "a", "a"), Network(ec2, "b", "b")
    sizes, spot = ["t3.micro", "t3.mciro", "t4g.micro"], {"on_demand_fallback": True}
    fleet.profile("prod-web", size=sizes, subnetname=["a", "b"], spot_config=spot)

    report = run(fleet.salt)

    assert verdicts(report) == [("prod-web", "names", "fail")] * 2
    assert "Did you mean t3.micro?" in said(report)
    assert "A t4g.micro cannot run the x86_64 image" in said(report)
    keys = ("InstanceType", "SubnetId", "InstanceMarketOptions.MarketType")
    assert [tuple(map(call.params.get, keys)) for call in fleet.aws.calls("RunInstances")] == [
        ("t3.micro", first.subnet, "spot"),
        ("t3.micro", second.subnet, "spot"),
        ("t3.mciro", first.subnet, "spot"),
        ("t4g.micro", first.subnet, "spot"),
        ("t3.micro", first.subnet, None),
    ]


def test_the_table_leads_with_failures_tells_a_cause_once_and_counts_the_rest(fleet):
    fleet.provider("dev", region="eu-west-1")
    for account in (STAGE, PROD):
        fleet.aws.add_role(account, trusts=[])
    for number in range(10):
        fleet.provider(f"sound{number}", role_arn=fleet.providers["dev"]["role_arn"])

    text = outputter.output(run(fleet.salt))

    rows = [line.split()[:2] for line in text.splitlines() if line[:1].strip()]
    assert rows[1:-2] == [["FAIL", "stage"], ["FAIL", "prod"], ["warn", "dev"]]
    assert text.count("cannot assume") == 1
    assert "10 of 13 providers passed every check." in text


def test_under_strict_keys_a_slip_fails(fleet):
    fleet.salt.configure("cloud", strict_keys=True)
    fleet.provider("dev", region="eu-west-1")

    report = run(fleet.salt, provider="dev")

    assert (report["retcode"], verdicts(report)[0]) == (1, ("dev", "settings", "fail"))


def test_a_sound_fleet_passes_and_nothing_changes(fleet):
    fleet.profile(
        "dev-web",
        network_interfaces=[
            {
                "DeviceIndex": 0,
                "allocate_new_eip": True,
                "SubnetId": fleet.aws.client("ec2", DEV).describe_subnets()["Subnets"][0][
                    "SubnetId"
                ],
            }
        ],
    )

    report = run(fleet.salt)

    assert (report["retcode"], verdicts(report)) == (0, [])
    checked = [row["check"] for row in report["checks"] if row["account_id"] == PROD]
    assert checked == [
        "settings",
        "credentials",
        "role",
        "region",
        "listing",
        "settings",
        "names",
        "launch",
    ]
    writes = sorted((call.account, call.action, call.outcome) for call in fleet.writes())
    assert writes == [(one, "RunInstances", "DryRunOperation") for one in (DEV, STAGE, PROD)]
    assert fleet.live() == []


def test_a_refused_hop_is_named_once_with_its_fix(fleet):
    hub = fleet.aws.add_role(STAGE, "hub")
    fleet.provider("prod", role_arn=[hub, fleet.aws.add_role(PROD, trusts=[hub], external_id="xy")])

    report = run(fleet.salt)

    assert report["retcode"] == 1
    assert verdicts(report) == [("prod", "role 2", "fail"), ("prod-web", "launch", "skipped")]
    lines = outputter.output(report).splitlines()
    at = next(number for number, line in enumerate(lines) if "FAIL" in line)
    assert lines[at].split() == ["FAIL", "prod", PROD, "us-east-1", "-", "role", "2"]
    assert "set external_id" in " ".join(" ".join(lines[at + 1 :]).split())
    assert fleet.accounts_called() == {DEV, STAGE}


def test_a_breach_of_the_guard_assumes_nothing(fleet):
    fleet.provider("prod", allowed_account_ids=[DEV])

    report = run(fleet.salt, provider="prod")

    assert verdicts(report)[0] == ("prod", "guard", "fail")
    assert not fleet.aws.calls("AssumeRole")


def test_each_kind_of_fault_in_a_provider(fleet):
    fleet.provider("dev", locations=["af-south-1"])
    fleet.aws.disable_region(DEV, "af-south-1")
    fleet.aws.add_role(STAGE, deny=["ec2:DescribeInstances"])
    fleet.provider("prod", id="AKIAUNKNOWN", key="wrong")
    fleet.provider("typo", role_arn="salt")

    assert verdicts(run(fleet.salt)) == [
        ("dev", "region", "fail"),
        ("stage", "listing", "fail"),
        ("prod", "credentials", "fail"),
        ("prod-web", "launch", "skipped"),
        ("typo", "settings", "fail"),
    ]


@pytest.mark.parametrize(
    ("settings", "check", "words"),
    [
        ({"size": None}, "settings", "needs size"),
        ({"deploy": True}, "settings", "needs private_key"),
        ({"image": "no-such-*"}, "names", "no image is named"),
        ({"image": "ami-00000000000000000"}, "names", "There is no image"),
        ({"keyname": "absent"}, "names", "There is no key pair absent"),
        ({"subnetname": "absent"}, "names", "no subnet is named"),
        ({"subnetid": "subnet-00000000"}, "names", "There is no subnet"),
        ({"securitygroupid": "sg-00000000"}, "names", "There is no security group"),
        ({"instance_id": "i-00000000"}, "instance_id", "There is no instance"),
        ({"iam_profile": "absent"}, "iam_profile", "There is no instance profile absent"),
    ],
)
def test_each_kind_of_fault_in_a_profile(fleet, settings, check, words):
    fleet.profile("dev-web", **settings)

    report = run(fleet.salt, provider="dev")

    assert report["retcode"] == 1
    assert ("dev-web", check, "fail") in verdicts(report)
    assert words in said(report)


def test_the_dry_run_is_the_real_launch(fleet):
    arn = add_instance_profile(fleet, [EC2])
    fleet.aws.add_role(DEV, deny=["iam:PassRole"])
    fleet.profile("dev-web", iam_profile=arn, location="eu-west-1")

    report = run(fleet.salt, provider="dev")

    assert verdicts(report) == [("dev-web", "launch", "fail")]
    assert "Allow iam:PassRole" in said(report)
    assert [(call.account, call.region) for call in fleet.writes()] == [(DEV, "eu-west-1")]


@pytest.mark.parametrize(
    ("statements", "result"),
    [
        ([EC2], "pass"),
        ([EC2 | {"Principal": {"Service": ["ssm.amazonaws.com", "ec2.amazonaws.com.cn"]}}], "pass"),
        ([], "fail"),
        ([EC2 | {"Principal": {"Service": "ec2.application-autoscaling.amazonaws.com"}}], "fail"),
        ([EC2 | {"Action": "sts:TagSession"}], "fail"),
        ([EC2, EC2 | {"Effect": "Deny"}], "fail"),
        ([EC2 | {"Condition": {"StringEquals": {"aws:SourceAccount": DEV}}}], "unknown"),
    ],
)
def test_the_instance_profiles_role_must_trust_ec2(fleet, statements, result):
    add_instance_profile(fleet, statements)
    fleet.profile("dev-web", iam_profile="web")

    rows = run(fleet.salt, provider="dev")["checks"]

    assert [row["result"] for row in rows if row["check"] == "iam_profile"] == [result]
    assert {call.account for call in fleet.aws.calls(service="iam")} == {DEV}


def test_another_accounts_instance_profile_fails(fleet):
    fleet.profile("dev-web", iam_profile=add_instance_profile(fleet, [EC2]).replace(DEV, PROD))

    assert ("dev-web", "iam_profile", "fail") in verdicts(run(fleet.salt, provider="dev"))


def test_a_check_that_the_role_may_not_make_is_unknown(fleet):
    add_instance_profile(fleet, [EC2])
    denied = ["iam:GetInstanceProfile", "ec2:DescribeImages", "ec2:DescribeAvailabilityZones"]
    fleet.aws.add_role(DEV, deny=denied)
    fleet.profile("dev-web", iam_profile="web", availability_zone="us-east-1a")

    report = run(fleet.salt, provider="dev")

    assert report["retcode"] == 0
    assert [one[1:] for one in verdicts(report)] == [("names", "unknown")] * 2 + [
        ("iam_profile", "unknown")
    ]
    assert all(action in said(report) for action in denied)


def test_the_main_cloud_file_counts_as_it_does_for_a_create(fleet):
    fleet.salt.configure("cloud", keyname="absent")

    assert "There is no key pair absent" in said(run(fleet.salt, provider="dev"))


def test_a_profile_that_salt_drops_is_a_failure(fleet):
    fleet.profile("lost", provider="gone")

    report = run(fleet.salt)

    assert verdicts(report) == [(None, "configuration", "fail")]
    assert "Profile 'lost' names provider 'gone'" in said(report)


def test_an_incomplete_base_and_a_misspelt_key_only_warn(fleet):
    fleet.profile("base", size=None)
    fleet.profile("heir", extends="base", subnet_id="subnet-1")

    report = run(fleet.salt, provider="dev")

    assert report["retcode"] == 0
    assert verdicts(report) == [("base", "settings", "warn"), ("heir", "settings", "warn")]


def test_a_map_checks_its_own_accounts_and_each_distinct_launch(fleet):
    path = fleet.map(
        "dev-web:\n{% for n in range(5) %}\n  - web{{ n }}\n{% endfor %}\n"
        "  - big: {size: m5.large}\n  - odd: {keyname: absent}\n"
    )

    report = run(fleet.salt, map=str(path))

    assert ("dev-web", "names", "fail") in verdicts(report)
    assert fleet.accounts_called() == {DEV}
    sizes = sorted(call.params["InstanceType"] for call in fleet.writes())
    assert sizes == ["m5.large", "t3.micro", "t3.micro"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "does not exist"),
        ("{% if %}", "gives no hosts"),
        ("", "gives no hosts"),
        ("absent: [web1]", "Profile 'absent' is not defined"),
        ("dev-web: [{web1: {provider: 'gone:ec2'}}]", "no provider 'gone:ec2'"),
    ],
)
def test_a_map_that_cannot_be_checked_fails(fleet, content, words):
    path = fleet.salt.root / "absent.map" if content is None else fleet.map(content)

    report = run(fleet.salt, map=str(path))

    assert report["retcode"] == 1
    assert words in (report.get("error") or said(report))
    assert not fleet.accounts_called()


def test_a_maps_hosts_under_a_disabled_provider_do_not_pass_in_silence(fleet):
    fleet.provider("prod", enabled=False)

    report = run(fleet.salt, map=str(fleet.map({"dev-web": ["a"], "prod-web": ["b"]})))

    assert (report["retcode"], verdicts(report)) == (0, [(None, "configuration", "warn")])
    assert "Provider 'prod' has enabled: False" in said(report)


def test_an_elastic_ip_may_be_held_by_its_own_host_and_no_other(fleet):
    ec2 = only_prod(fleet)
    entry = {"DeviceIndex": 0, "SubnetId": Network(ec2).subnet}
    entry["associate_eip"] = ec2.allocate_address()["AllocationId"]
    launch(fleet, network_interfaces=[entry])
    fleet.profile("copy", provider="prod", extends="prod-web")

    def failed(**arguments):
        return [row[:2] for row in verdicts(run(fleet.salt, **arguments)) if row[2] == "fail"]

    assert failed() == [("copy", "names")]
    assert failed(map=str(fleet.map({"prod-web": ["web1"]}))) == []
    assert failed(map=str(fleet.map({"prod-web": ["web2"]}))) == [("prod-web", "names")]
