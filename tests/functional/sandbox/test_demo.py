"""ec2xacct-sandbox demo, as a user runs it."""

import re

import pytest

from tests.support.sandbox_command import calls
from tests.support.sandbox_command import sandbox

DEV, STAGE, PROD = "111111111111", "222222222222", "333333333333"
HOSTS = {"web-dev": DEV, "web-stage": STAGE, "web-prod-1": PROD, "web-prod-2": PROD}


def rows(step):
    """The cells under a step's title, command and headings."""
    return [line.split() for line in step.strip().splitlines()[3:]]


@pytest.mark.slow
def test_the_demo_makes_its_case_in_a_screenful():
    result = sandbox("demo")

    assert result.returncode == 0, result.stderr
    lines = result.output.splitlines()
    assert len(lines) <= 55 and max(map(len, lines)) <= 100
    _, plan, launch, refusal, drift, roll, _ = re.split(r"\n\d\. ", result.stdout)
    assert {row[0]: row[3] for row in rows(plan) if row[1] == "create"} == HOSTS
    assert {row[0]: row[2] for row in rows(launch)} == HOSTS
    assert DEV in refusal and next(row[1] for row in rows(launch) if "web-prod-1" in row) in refusal
    assert [row[-2:] for row in rows(drift)] == [["nobody", "shop"], ["t3.2xlarge", "t3.micro"]]
    first = {row[0]: row[1] for row in rows(launch)}
    assert [row[:3] for row in rows(roll)] == [
        [name, "replaced", first[name]] for name in ("web-prod-1", "web-prod-2")
    ]
    table = calls(result)
    assert table["ec2:RunInstances"] == {DEV: 1, STAGE: 1, PROD: 4}
    assert table["ec2:StopInstances"] == {STAGE: 1, PROD: 2}
    assert table["ec2:TerminateInstances"] == {PROD: 2}
    assert [action for action in table if "999999999999" in table[action]] == ["sts:AssumeRole"]
