"""Runs ec2xacct.plan and ec2xacct.apply in process, and reads their reports."""

from unittest import mock

from saltext_ec2xacct.output import ec2xacct as outputter
from saltext_ec2xacct.runners import ec2xacct_plan


def _run(fleet, function, arguments):
    if arguments.keys().isdisjoint(("map", "plan")):
        arguments = {"profile": "prod-web", "names": "web1"} | arguments
    elif isinstance(arguments.get("map"), dict):
        arguments = arguments | {"map": str(fleet.map(arguments["map"]))}
    opts = {"conf_file": str(fleet.salt.config_dir / "master")}
    fleet.aws.clear_trail()
    with mock.patch.multiple(ec2xacct_plan, __opts__=opts, __context__={}, create=True):
        return function(**arguments)


def plan(fleet, **arguments):
    """The report for web1 of prod-web, unless told otherwise. A plan never changes anything."""
    report = _run(fleet, ec2xacct_plan.plan, arguments)
    assert fleet.writes() == []
    return report


def apply(fleet, exits=0, **arguments):
    report = _run(fleet, ec2xacct_plan.apply, arguments)
    assert exits in (None, report["retcode"]), report
    return report


def only(report):
    assert "error" not in report, report["error"]
    (row,) = report["hosts"]
    return row


def statuses(report):
    assert "error" not in report, report["error"]
    return {row["name"]: row["status"] for row in report["hosts"]}


def differences(report, key="differences"):
    """The old value, the new one and the way, by setting."""
    return {row["setting"]: (row["old"], row["new"], row["how"]) for row in only(report)[key]}


def shown(report):
    return " ".join(outputter.output(report).split())


def described(ec2, name="web1"):
    reply = ec2.describe_instances(Filters=[{"Name": "tag:Name", "Values": [name]}])
    (instance,) = (one for found in reply["Reservations"] for one in found["Instances"])
    return instance


def add_instance_profiles(aws, account, *names):
    iam = aws.client("iam", account)
    made = (iam.create_instance_profile(InstanceProfileName=name) for name in names)
    return [reply["InstanceProfile"]["Arn"] for reply in made]
