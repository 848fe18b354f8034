"""Follows docs/review.md: its own files and commands, and the output that it shows."""

import pathlib
import re
import shlex

import pytest

from tests.functional.manual.test_changes import general
from tests.support.applying import apply
from tests.support.applying import described
from tests.support.fleet import PROD
from tests.support.launching import Network
from tests.support.launching import only_prod

pytestmark = pytest.mark.slow

PAGE = pathlib.Path(__file__).parents[3] / "docs" / "review.md"


def test_a_pull_request_goes_from_plan_to_apply_as_printed(fleet, tmp_path):
    ec2, salt = only_prod(fleet), fleet.salt
    Network(ec2)
    reviewed = fleet.aws.add_image("al2023-ami-2023.6-x86_64")
    text = PAGE.read_text().replace("/tmp/", f"{tmp_path}/")
    text = text.replace("/etc/salt", str(salt.config_dir))
    profile, before, after = re.findall(r":caption: (\S+)\n\n(.*?)```", text, re.DOTALL)
    planning, applying, refused = re.findall(r"```console\n\$ (.*?)\n(.*?)```", text, re.DOTALL)

    def run(session, exits):
        result = salt.run(*shlex.split(session[0]))
        assert result.returncode == exits, result.output
        return result

    salt.write(*profile)
    apply(fleet, map=str(salt.write(*before)), stack="shop")
    salt.write(*after)

    assert general(run(planning, 2).stdout) == general(planning[1])

    salt.write(after[0], "web: [web1, {api1: {size: t3.large}}]")
    assert " ".join(refused[1].split()) in run(refused, 1).stderr
    salt.write(*after)
    fleet.aws.add_image("al2023-ami-2023.7-x86_64", created="2099-01-01T00:00:00.000Z")

    assert general(run(applying, 0).stdout) == general(applying[1])
    assert fleet.live() == [(PROD, "api1"), (PROD, "web1")]
    assert described(ec2, "api1")["ImageId"] == reviewed
