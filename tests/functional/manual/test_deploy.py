"""The page on minions without SSH, run as it is printed, against the pretended guest."""

import base64
import json
import pathlib
import re
import shlex

from saltext_ec2xacct.sandbox import guests
from tests.support import safety
from tests.support.fleet import PROD
from tests.support.launching import only_prod

PAGE = (pathlib.Path(__file__).parents[3] / "docs" / "deploy.md").read_text()


def test_a_private_subnet_and_a_group_get_their_keys_accepted(fleet):
    ec2, salt = only_prod(fleet), fleet.salt
    fleet.provider("prod", deploy=True)
    fleet.aws.habits.invent_missing = True
    salt.profiles({})
    for path, content in re.findall(r":caption: /etc/salt/(cloud\S+)\n\n(.*?)```", PAGE, re.DOTALL):
        salt.write(path, content)
    (salt.pki_dir / "master.pub").write_text(guests.new_public_key())

    def run(start):
        result = salt.run(*shlex.split(re.search(rf"{start}[^\n)`]*", PAGE)[0]))
        assert result.returncode == 0, result.output
        return result.stdout

    run("salt-run ec2xacct.preflight")
    run("salt-cloud -p ")
    assert salt.accepted_keys() == ["web1"]

    user_data = run("salt-run ec2xacct.userdata").rstrip("\n")
    assert base64.b64decode(user_data, validate=True).startswith(b"MIME-Version: 1.0\n")
    template = re.search(r"--launch-template-data '(.*?\n})'", PAGE, re.DOTALL)[1]
    data = json.loads(template.replace("'\"$userdata\"'", user_data))
    ec2.create_launch_template(LaunchTemplateName="workers", LaunchTemplateData=data)
    launched = ec2.run_instances(
        LaunchTemplate={"LaunchTemplateName": "workers"}, MinCount=1, MaxCount=1
    )
    member = launched["Instances"][0]["InstanceId"]
    ec2.get_console_output(InstanceId=member)
    key = fleet.aws.habits.guest.public_keys[member]
    for minion_id in (f"workers-{member}", "laptop"):
        (salt.pki_dir / "minions_pre" / minion_id).write_text(key)

    printed = run("salt-run ec2xacct.enroll")

    shown = printed.replace(member, "i-0a1b2c3d4e5f60718").replace(PROD, "111122223333")
    assert shown.replace("us-east-1", "eu-west-1") in PAGE
    assert safety.keys(fleet)[f"workers-{member}"] == key
