"""What the tests of deploys without SSH share."""

import functools

from saltext_ec2xacct.config import host_configs
from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.deploy import deploy_settings
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.lifecycle import create
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.sandbox import guests
from tests.support.guest import INSTALLER_URL

FINGER = ":".join(["ab"] * 32)
#: Text that a shell, YAML, Jinja or SSM would each like to act on.
AWKWARD = 'it\'s "a" $(touch /run/hacked) `touch /run/hacked` \\n %s {{ssm:x}} é\n# SETTINGS\n'


@functools.cache
def public_key(owner):
    return guests.new_public_key()


def settings_of(method="userdata", name="web1", main=None, warnings=None, **settings):
    """Read a host's deploy from these settings, with no files and no sandbox."""
    opts = {
        "providers": {"prod": {"ec2": {"driver": "ec2"}}},
        "profiles": {},
        "pki_dir": "/nonexistent",
        "deploy_scripts_search_path": (),
        **(main or {}),
    }
    usual = {"master_finger": FINGER, "keysize": 2048, "bootstrap_url": INSTALLER_URL}
    vm = {"name": name, "provider": "prod:ec2", "profile": "web", "deploy_method": method}
    host = host_configs.HostConfig(CloudConfig(opts), name, vm | usual | settings)
    return deploy_settings.parse(host, host.settings(warnings))


def resume(fleet, name="web1"):
    """Finish the create of a host of prod-web, and give the result and the host's record."""
    master = Master.of(CloudConfig(fleet.client().opts))
    config = host_configs.of_profile(master.config, "prod-web", name, {})
    (host,) = lookup.wanted(master, [config], detail=True)
    return create.resume(master, host), master.records.of_instance(host.instance)


def boot_member(ec2, image, printed):
    """Launch and boot a group's member from what ec2xacct.userdata printed, and give its id."""
    tags = [{"Key": key, "Value": value} for key, value in printed["tags"].items()]
    member = ec2.run_instances(
        ImageId=image,
        InstanceType="t3.micro",
        MinCount=1,
        MaxCount=1,
        UserData=printed["userdata"],
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )["Instances"][0]["InstanceId"]
    ec2.get_console_output(InstanceId=member)  # Reading the console boots the guest.
    return member
