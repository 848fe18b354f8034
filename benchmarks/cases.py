"""The work that is timed. Each case yields rows, and checks every answer."""

import contextlib
import re
import socket
import statistics
from dataclasses import dataclass

from benchmarks.bench import Timing
from benchmarks.bench import check
from benchmarks.bench import fleet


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


def listing(bench, ids, *command, **options):
    def work():
        timing = bench.time(*command, **options)
        shown = set(re.findall(r"\bi-[0-9a-f]{17}", timing.output))
        check(shown == set(ids), f"{command} showed {len(shown)} of {len(ids)} instances.")
        return timing

    return work


def hundred(runs):
    with fleet(100, 20) as bench:
        show = ("salt-cloud", "-y", "-a", "show_instance", "host-99-19")
        ours, stock = medians(
            runs,
            listing(bench, bench.ids[-1:], *show),
            listing(bench, bench.ids[-1:], *show, as_stock=True),
        )
        yield Row("-a show_instance, 100 accounts of 20", ours, stock, 2.5)
        inventory, ours, stock = medians(
            runs,
            listing(bench, bench.ids, "salt-run", "ec2xacct.inventory"),
            listing(bench, bench.ids, "salt-cloud", "-Q"),
            listing(bench, bench.ids, "salt-cloud", "-Q", as_stock=True),
        )
        yield Row("inventory beside -Q, 100 accounts of 20", inventory, stock, 1.2)
        yield Row("-Q, 100 accounts of 20", ours, stock, 1)


def parallel_map(runs):
    with fleet(4, 0) as bench:
        aws, salt = bench.aws, bench.salt
        for account in bench.accounts:
            aws.client("ec2", account).create_key_pair(KeyName="salt")
        key = salt.write("key.pem", "Stock wants this file even when it does not deploy.")
        key.chmod(0o600)
        usual = {"image": aws.image, "size": "t3.micro", "keyname": "salt", "private_key": str(key)}
        salt.profiles({alias: {"provider": alias, **usual} for alias in bench.providers})
        aws.habits.pending_for = 4
        counter = iter(range(1000))

        def work(as_stock):
            run = next(counter)
            hosts = {alias: [f"{alias}-{run}-{n}" for n in range(5)] for alias in bench.providers}
            command = ("salt-cloud", "-y", "-P", "-m", salt.write("web.map", hosts))
            made = bench.time(*command, as_stock=as_stock)
            check(len(aws.instances()) == 20, f"Not every host was made:\n{made.output}")
            ended = bench.time(*command, "-d", as_stock=as_stock)
            check(not aws.instances(), f"Not every host was destroyed:\n{ended.output}")
            return made + ended

        ours, stock = medians(runs, lambda: work(False), lambda: work(True))
        yield Row("-P -m then -P -d -m, 20 hosts in 4 accounts", ours, stock, 1.7)


def one(runs):
    with fleet(1, 20) as bench:
        ours, stock = medians(
            runs,
            listing(bench, bench.ids, "salt-cloud", "-Q"),
            listing(bench, bench.ids, "salt-cloud", "-Q", as_stock=True),
        )
        yield Row("-Q, one account of 20", ours, stock, 0.75)


def thousand(runs):
    with fleet(1000, 20) as bench:
        (ours,) = medians(runs, listing(bench, bench.ids, "salt-run", "ec2xacct.inventory"))
        stock = listing(bench, bench.ids, "salt-cloud", "-Q", as_stock=True)()
        yield Row("inventory beside -Q, 1,000 accounts of 20", ours, stock, 4)


@contextlib.contextmanager
def black_hole():
    """The address of a port whose queue is full, so that new connections get no answer."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            yield f"http://127.0.0.1:{address[1]}"


def unreachable(runs):
    with fleet(100, 20) as bench, black_hole() as endpoint:
        work = listing(bench, bench.ids, "salt-run", "ec2xacct.inventory", exits=1)
        far = {"location": "eu-west-1", "sts_region": "us-east-1"}

        def with_far_region(**settings):
            held = bench.providers
            bench.salt.providers(held | {f"{a}-far": held[a] | far | settings for a in held})

        with_far_region(endpoint=endpoint)
        yield Row("inventory, 100 accounts, a second region drops packets", *medians(runs, work))
        with_far_region()
        bench.aws.fail("ec2:*", "hang", region="eu-west-1", seconds=300)
        yield Row("inventory, 100 accounts, a second region never replies", *medians(runs, work))


CASES = {case.__name__: case for case in (hundred, parallel_map, one, thousand, unreachable)}
