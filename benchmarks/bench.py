"""A fleet in the sandbox, and one timed command on it."""

import contextlib
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from saltext_ec2xacct.sandbox import AwsSandbox
from saltext_ec2xacct.sandbox import SaltSandbox
from tests.support import stock

LATENCY = 0.1
STOPWATCH = pathlib.Path(__file__).with_name("stopwatch.py")


@dataclass
class Timing:
    seconds: float
    megabytes: float
    #: The processor time that the sandbox took meanwhile.
    sandbox_seconds: float
    output: str

    def __add__(self, other):
        return Timing(
            self.seconds + other.seconds,
            max(self.megabytes, other.megabytes),
            self.sandbox_seconds + other.sandbox_seconds,
            self.output + other.output,
        )


@dataclass
class Row:
    work: str
    ours: Timing
    stock: Timing | None = None
    #: The least that stock's time over ours should be.
    target: float | None = None


def medians(runs, *works):
    """Runs each work once untimed, then all in turn, so that drift falls on them alike."""
    rounds = [[work() for work in works] for _ in range(runs + 1)][1:]
    found = []
    for timings in zip(*rounds, strict=True):
        middle = statistics.median_high(timing.seconds for timing in timings)
        found.append(next(timing for timing in timings if timing.seconds == middle))
    return found


class Bench:
    def __init__(self, salt, accounts, each):
        self.salt, self.aws = salt, salt.aws
        self.providers, self.ids = {}, []
        self.accounts = [str(100000000000 + number) for number in range(accounts)]
        for number, account in enumerate(self.accounts):
            # Stock lists only one of the providers that share a key.
            keys = self.aws.add_user(self.aws.master_account, f"user{number}")
            source = {"driver": "ec2", "id": keys.id, "key": keys.key, "location": "us-east-1"}
            self.providers[f"a{number}"] = {**source, "role_arn": self.aws.add_role(account)}
            self.ids += [self.aws.add_instance(account, f"host-{number}-{n}") for n in range(each)]
            # The sandbox keeps this answer, and so does not write it during a timed command.
            self.aws.client("ec2", account).describe_instances()
        salt.providers(self.providers)
        self.aws.habits.latency = LATENCY

    def time(self, program, *arguments, as_stock=False, exits=0, env=None):
        report, output = self.salt.root / "timing.json", self.salt.root / "output"
        command = self.salt.command(program, "--out=json", *arguments)
        environment = self.salt.environment() | (stock.environment() if as_stock else {})
        environment |= env or {}
        self.aws.clear_trail()
        before = time.process_time()
        with output.open("w") as stream:
            status = subprocess.call(
                [sys.executable, STOPWATCH, report, *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
            )
        spent = time.process_time() - before
        check(status == exits, f"{command} exited with {status}:\n{output.read_text()[-2000:]}")
        measured = json.loads(report.read_text())
        return Timing(**measured, sandbox_seconds=spent, output=output.read_text())


def check(condition, message):
    """A fast wrong answer must not count."""
    if not condition:
        raise SystemExit(message)


@contextlib.contextmanager
def fleet(accounts, each):
    with (
        AwsSandbox() as aws,
        tempfile.TemporaryDirectory() as root,
        SaltSandbox(aws, root) as salt,
    ):
        yield Bench(salt, accounts, each)
