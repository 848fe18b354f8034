"""The acceptance suite, run as a user runs it, but against the sandbox."""

import json
import os
import pathlib
import re
import signal
import subprocess
import sys
import tempfile

import pytest

from acceptance import expecting
from acceptance import report
from acceptance import suite
from acceptance import transitions
from acceptance.accounts import RUN_TAG
from saltext_ec2xacct.sandbox import guests
from saltext_ec2xacct.sandbox.salt import Result

ROOT = pathlib.Path(__file__).parents[3]
PAGE = (ROOT / "docs/acceptance.md").read_text()
ACCOUNTS = ("111111111111", "222222222222")
REGION = "eu-west-1"
EXTERNAL_ID = "open-sesame"


class EchoingGuest(guests.PretendedGuest):
    """Also shows what a script would have echoed to the console."""

    def console(self, instance_id, user_data):
        echoed = re.findall(rb"^echo (\S+) >/dev/console$", user_data, re.MULTILINE)
        return b"\n".join([*echoed, super().console(instance_id, user_data)])


class User:
    """Has two accounts with the manual's role, and things in them that are not the suite's."""

    def __init__(self, salt, scratch):
        self.salt, self.aws, self.scratch = salt, salt.aws, scratch
        policy = json.loads(re.search("```json\n(.*?)```", PAGE, re.DOTALL)[1])
        allow = [action for statement in policy["Statement"] for action in statement["Action"]]
        self.roles = [
            self.aws.add_role(account, "tester", external_id=EXTERNAL_ID, allow=allow)
            for account in ACCOUNTS
        ]
        self.aws.habits.guest = EchoingGuest()
        self.bystanders = set()
        for account in ACCOUNTS:
            ec2 = self.aws.client("ec2", account, REGION)
            self.bystanders |= {
                self.aws.add_instance(account, "payroll", REGION),
                ec2.create_volume(AvailabilityZone=f"{REGION}a", Size=1)["VolumeId"],
                ec2.allocate_address()["AllocationId"],
                ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"],
            }
        self.bystanders.add(self.aws.add_instance(ACCOUNTS[0], None, REGION, tags={RUN_TAG: "x"}))
        self.aws.client("s3", ACCOUNTS[0]).create_bucket(Bucket="ec2xacct-acceptance-payroll")
        self.before = self.resources()

    def resources(self):
        found = {one.id for one in self.aws.instances() if one.state == "running"}
        for account in ACCOUNTS:
            found |= {
                one["Name"] for one in self.aws.client("s3", account).list_buckets()["Buckets"]
            }
            ec2 = self.aws.client("ec2", account, REGION)
            for listing in (
                *(ec2.describe_volumes, ec2.describe_network_interfaces, ec2.describe_addresses),
                *(ec2.describe_security_groups, ec2.describe_route_tables, ec2.describe_subnets),
                *(ec2.describe_internet_gateways, ec2.describe_vpcs, ec2.describe_launch_templates),
            ):
                found |= set(re.findall(r"'([a-z]+-[0-9a-f]{8,17})'", str(listing())))
        return found

    def start(self, action, *options):
        options = [*self.roles, REGION, "--external-id", EXTERNAL_ID, "--lag=0", *options]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "acceptance", action, *options],
            cwd=ROOT,
            # The sandbox's endpoint and guard, and a Salt configuration that is not the suite's.
            env=self.salt.environment() | {"TMPDIR": self.scratch},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, action, *options, answer="yes\n"):
        self.start(action, *options)
        try:
            stdout, stderr = self.process.communicate(answer, timeout=900)
        finally:
            self.process.kill()
        assert "Traceback" not in stderr, stderr
        return Result(self.process.returncode, stdout, stderr)

    def signal_after(self, action, number):
        self.aws.after(action, lambda: os.kill(self.process.pid, number))

    def assert_as_before(self):
        assert self.resources() == self.before
        changes = [
            call
            for call in self.aws.calls(service="ec2")
            if not call.action.startswith(("Describe", "Get"))
        ]
        assert {(call.account, call.region) for call in changes} == {(a, REGION) for a in ACCOUNTS}
        assert not {value for call in changes for value in call.params.values()} & self.before


@pytest.fixture
def user(salt_sandbox):
    # Not tmp_path, which is too long for Salt's sockets.
    with tempfile.TemporaryDirectory() as scratch:
        yield User(salt_sandbox, scratch)


@pytest.mark.slow
def test_every_check_passes_and_only_what_is_tagged_is_made_or_touched(user):
    user.aws.habits.unknown_for, user.aws.habits.pending_for = 0.1, 0.2
    user.aws.client("iam", ACCOUNTS[0]).create_instance_profile(
        InstanceProfileName=transitions.PROFILE
    )

    result = user.run("run", "--lag=0.2")

    assert result.returncode == 0, result.output
    counts = f"{len(suite.NAMES)} passed, 0 failed, 0 not run.\nNothing is left.\n"
    assert result.stdout.endswith(counts) and counts in PAGE
    assert "not AWS's" in result.stdout
    user.assert_as_before()
    for call in user.aws.calls(service="ec2"):
        if re.match("Run|Allocate|Create(?!Tags|Route$)", call.action):
            assert RUN_TAG in call.params.values(), call
    assert any("ec2:RunInstances" in call.params.get("Policy", "") for call in user.aws.calls())
    assert [path for path in user.salt.pki_dir.rglob("*") if path.is_file()] == []
    assert not user.salt.cache_dir.exists() and os.listdir(user.scratch) == []


@pytest.mark.slow
def test_it_names_the_accounts_and_makes_no_call_without_a_yes(user):
    result = user.run("run", answer="")

    assert result.returncode == 1
    assert all(word in result.stderr for word in (*ACCOUNTS, "a VPC", "t3.nano", "Type yes"))
    assert user.aws.calls() == []


@pytest.mark.slow
def test_a_failure_is_reported_without_names_and_ctrl_c_cleans_up(user):
    user.aws.fail("GetParameter", times=1)
    user.signal_after("AssociateAddress", signal.SIGINT)
    user.signal_after("DeleteSubnet", signal.SIGINT)

    result = user.run("run", "--only=token_repeat", "--only=token_filter", "--only=address")

    assert result.returncode == 130, result.output
    assert "1 passed, 1 failed, 4 not run. Interrupted.\nFAILED token_repeat: " in result.stdout
    assert "AccessDeniedException" in result.stdout and ACCOUNTS[0] in result.stderr
    for private in (*ACCOUNTS, "tester", "payroll", EXTERNAL_ID, *user.aws.secrets()):
        assert private not in result.stdout
    user.assert_as_before()


@pytest.mark.slow
def test_a_sweep_asks_and_removes_what_a_killed_run_left(user):
    user.signal_after("TerminateInstances", signal.SIGKILL)
    killed = user.run("run", "--only=code_protected")
    run_id = re.search(r"sweep .* --run (\w+)", killed.stderr)[1]
    left = user.resources()
    assert len(user.aws.instances()) == 4

    declined = user.run("sweep", answer="no\n")
    assert (declined.returncode, user.resources()) == (1, left)
    assert f"{run_id}  first    instance" in declined.stderr

    user.aws.habits.ignore_filters = True
    swept = user.run("sweep", "--run", run_id)
    assert (swept.returncode, swept.stdout) == (0, "Nothing is left.\n"), swept.output
    user.assert_as_before()


@pytest.mark.slow
@pytest.mark.parametrize("size", ["t2.micro", "t4g.nano"])
def test_a_size_that_cannot_pass_is_refused_before_anything_is_made(user, size):
    result = user.run("run", "--size", size)

    assert result.returncode == 1
    assert f"FAILED set-up: {size} is not an x86 Nitro type" in result.stdout
    assert all(call.action.startswith("Describe") for call in user.aws.calls(service="ec2"))


def test_a_new_id_is_asked_for_again_while_its_listing_is_empty():
    replies = [[], ["the instance"]]

    assert expecting.only(lambda: replies.pop(0)) == "the instance"


def test_the_report_keeps_the_end_of_a_long_failure_and_says_what_holds_a_vpc():
    findings = report.Report("1a2b3c4d", REGION, "t3.nano", ["life_cycle"], [])
    findings.failed["life_cycle"] = "exited 1: " + "[WARNING ] Deprecated.\n" * 99 + "No capacity."
    findings.left["vpc-1 in the first account"] = "DependencyViolation"

    failure, left, advice = str(findings).splitlines()[3:]

    assert failure.startswith("FAILED life_cycle: exited 1: ") and len(failure) < 900
    assert failure.endswith("No capacity.")
    assert left.startswith("LEFT vpc-1") and "GuardDuty" in advice


@pytest.mark.parametrize(
    "private",
    [
        "arn:aws-cn:sts::111122223333:assumed-role/ops/alice",
        "111122223333",
        "1111-2222-3333",
        "ASIAIOSFODNN7EXAMPLE",
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "http://alice:hunter2@proxy.example:3128",
        "203.0.113.7",
        EXTERNAL_ID,
    ],
)
def test_the_report_hides(private):
    shown = report.redact(f"InvalidVolume.NotFound for '{private}' here", [EXTERNAL_ID])

    assert re.fullmatch(r"InvalidVolume.NotFound for '([A-Z]{3,7}|\.\.\.)' here", shown)
