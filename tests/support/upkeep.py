"""Runs ec2xacct.audit and ec2xacct.action in process, and makes what they are tried on."""

import shlex
import time
from unittest import mock

from saltext_ec2xacct.master.records import LAG
from saltext_ec2xacct.runners import ec2xacct_enroll
from saltext_ec2xacct.runners import ec2xacct_upkeep
from tests.support import safety
from tests.support.deploying import FINGER
from tests.support.fleet import PROD


def _run(fleet, function, *args, **kwargs):
    opts = {"conf_file": str(fleet.salt.config_dir / "master")}
    with mock.patch.multiple(function.__module__, __opts__=opts, __context__={}, create=True):
        return function(*args, **kwargs)


def audit(fleet, *args, **kwargs):
    return _run(fleet, ec2xacct_upkeep.audit, *args, **kwargs)


def adopt(fleet, **kwargs):
    return _run(fleet, ec2xacct_upkeep.adopt, **kwargs)


def action(fleet, *args, **kwargs):
    return _run(fleet, ec2xacct_upkeep.action, *args, **kwargs)


def settle(fleet, command):
    """Run a finding's command. There is no AWS CLI here, so its calls are made with boto3."""
    for step in command.split(" && "):
        program, *words = shlex.split(step)
        if program == "aws":
            service, operation, option, value, _, region = words
            parameter = option.title().replace("-", "")
            client = fleet.aws.client(service, PROD, region)
            getattr(client, operation.replace("-", "_"))(**{parameter: value})
        else:
            result = fleet.salt.run(program, *([] if program == "salt-run" else ["-y"]), *words)
            assert result.returncode == 0, result.output


def deploy_by_ssm(fleet):
    """Have every create make a minion of the sandbox's pretended guest."""
    for alias in fleet.providers:
        settings = {"deploy_method": "ssm", "master_finger": FINGER, "keysize": 2048}
        fleet.provider(alias, deploy=True, **settings)


def create(fleet, name, profile="prod-web"):
    """Create a host, record a key for it as a deploy would, and give its id."""
    instance_id = fleet.client().profile(profile, [name])[name]["id"]
    give_key(fleet, name, instance_id)
    return instance_id


def give_key(fleet, name, instance_id):
    (fleet.salt.pki_dir / "minions" / name).write_text(f"key-of-{instance_id}")
    safety.rewrite_record(fleet, instance_id, public_key=f"key-of-{instance_id}")


def knocking_member(fleet):
    """Launch a host as an autoscaling group would, have it send its key, and give its id."""
    fleet.profiles["workers"] = {"provider": "prod", "auto_enroll": True, "master_finger": FINGER}
    fleet.salt.profiles(fleet.profiles)
    template, ec2 = _run(fleet, ec2xacct_enroll.userdata, "workers"), fleet.aws.client("ec2", PROD)
    tags = [{"Key": k, "Value": v} for k, v in {"Name": "worker", **template["tags"]}.items()]
    instance_id = ec2.run_instances(
        ImageId=fleet.aws.image,
        MinCount=1,
        MaxCount=1,
        UserData=template["userdata"],
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )["Instances"][0]["InstanceId"]
    ec2.get_console_output(InstanceId=instance_id)
    key = fleet.aws.habits.guest.public_keys[instance_id]
    (fleet.salt.pki_dir / "minions_pre" / f"workers-{instance_id}").write_text(key)
    return instance_id


def end(fleet, instance_id, account=PROD):
    """Terminate an instance as someone at the console would."""
    fleet.aws.client("ec2", account).terminate_instances(InstanceIds=[instance_id])


def forget(fleet, instance_id, account=PROD):
    """Make its launch old, and have EC2 list it no more. Give what brings it back."""
    safety.rewrite_record(fleet, instance_id, launched_at=time.time() - 2 * LAG)
    held = fleet.aws._job(account, "us-east-1").store.reservations
    (key,) = [key for key in held if held[key].instances[0].id == instance_id]
    reservation = held.pop(key)
    return lambda: held.update({key: reservation})
