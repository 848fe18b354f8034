"""The manual's own examples, run as they are printed."""

import inspect
import json
import pathlib
import re
import shlex

import pytest

from saltext_ec2xacct.sandbox import AwsSandbox
from saltext_ec2xacct.sandbox import SaltSandbox

DOCS = pathlib.Path(__file__).parents[3] / "docs"
ACCOUNT = "111111111111"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_cross_account_page_works_with_only_its_own_policies(aws_sandbox, salt_sandbox):
    aws = aws_sandbox
    text = (DOCS / "cross-account.md").read_text()
    files = dict(re.findall(r":caption: ([^\n]+)\n\n(.*?)```", text, re.DOTALL))
    master, trust, permissions = (
        json.loads(files.pop(caption))["Statement"][0] for caption in list(files)[:3]
    )
    aws.add_role(aws.master_account, "salt-master", trusts=(), allow=[master["Action"]])
    role = aws.add_role(ACCOUNT, trusts=[trust["Principal"]["AWS"]], allow=permissions["Action"])
    assert role == master["Resource"]
    aws.habits.invent_missing = True
    for path, content in files.items():
        salt_sandbox.write(path.removeprefix("/etc/salt/"), content)

    for line in blocks("cross-account.md", "bash")[0].splitlines():
        words = [
            word.replace("/etc/salt", str(salt_sandbox.config_dir)) for word in shlex.split(line)
        ]
        result = salt_sandbox.run(*words)
        assert result.returncode == 0, result.output

    assert {(call.account, call.outcome) for call in aws.calls(service="ec2")} == {(ACCOUNT, "ok")}
    ended = aws.instances(live=False)
    assert [(one.state, one.region) for one in ended] == [("terminated", "eu-west-1")] * 2


def test_the_fixture_example_passes(aws_sandbox, salt_sandbox):
    defined = {}
    exec(blocks("sandbox.md", "python")[0], defined)

    defined["test_web_hosts_land_in_prod"](aws_sandbox, salt_sandbox)

    assert len(aws_sandbox.calls("RunInstances")) == 1


@pytest.mark.parametrize("fixture", [AwsSandbox, SaltSandbox])
def test_each_member_of_a_fixture_has_a_docstring_for_the_reference(fixture):
    members = inspect.getmembers(fixture, inspect.isfunction)

    assert [name for name, member in members if name[0] != "_" and not member.__doc__] == []
