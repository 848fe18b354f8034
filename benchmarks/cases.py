"""The work that is timed. Each case yields rows, and checks every answer."""

import contextlib
import pathlib
import re
import socket

import botocore.httpsession

from benchmarks.bench import Row
from benchmarks.bench import check
from benchmarks.bench import fleet
from benchmarks.bench import medians
from benchmarks.records import prune
from benchmarks.records import records
from benchmarks.records import s3
from tests.support import tls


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
        yield Row("-a show_instance, 100 accounts of 20", ours, stock, 3)
        inventory, ours, stock = medians(
            runs,
            listing(bench, bench.ids, "salt-run", "ec2xacct.inventory"),
            listing(bench, bench.ids, "salt-cloud", "-Q"),
            listing(bench, bench.ids, "salt-cloud", "-Q", as_stock=True),
        )
        yield Row("inventory beside -Q, 100 accounts of 20", inventory, stock, 1.2)
        yield Row("-Q, 100 accounts of 20", ours, stock, 2.2)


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

        for master in ("a master listening", "no master"):
            ours, stock = medians(runs, lambda: work(False), lambda: work(True))
            yield Row(f"-P -m then -P -d -m, 20 hosts in 4 accounts, {master}", ours, stock, 2.3)
            salt.configure("cloud", sock_dir=str(salt.root / "nobody"))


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
        inventory, ours = medians(
            runs,
            listing(bench, bench.ids, "salt-run", "ec2xacct.inventory"),
            listing(bench, bench.ids, "salt-cloud", "-Q"),
        )
        stock = listing(bench, bench.ids, "salt-cloud", "-Q", as_stock=True)()
        yield Row("inventory beside -Q, 1,000 accounts of 20", inventory, stock, 4)
        yield Row("-Q, 1,000 accounts of 20", ours, stock, 6)


def over_tls(runs):
    with fleet(100, 20) as bench:
        certificate = tls.self_signed(bench.salt.root / "sandbox.pem")
        # Reading a bundle of real size is the cost in question.
        usual = pathlib.Path(botocore.httpsession.where()).read_text()
        bundle = bench.salt.write("bundle.pem", usual + pathlib.Path(certificate).read_text())
        server = tls.server(bench.aws._server.answer, certificate)
        env = {
            "AWS_ENDPOINT_URL": server.url.replace("http", "https"),
            "AWS_CA_BUNDLE": str(bundle),
        }
        command = ("salt-run", "ec2xacct.inventory")
        plain, secure = medians(
            runs, listing(bench, bench.ids, *command), listing(bench, bench.ids, *command, env=env)
        )
        server.stop()
        yield Row("inventory, 100 accounts of 20, over HTTP", plain)
        yield Row("inventory, 100 accounts of 20, over TLS", secure)


def plan(runs):
    with fleet(100, 10) as bench:
        usual = {"image": bench.aws.image, "size": "t3.micro", "deploy": False}
        bench.salt.profiles({alias: {"provider": alias, **usual} for alias in bench.providers})
        hosts = {f"a{number}": [f"host-{number}-{n}" for n in range(10)] for number in range(100)}
        command = ("salt-run", "ec2xacct.plan", f"map={bench.salt.write('all.map', hosts)}")
        inventory, planned = medians(
            runs,
            listing(bench, bench.ids, "salt-run", "ec2xacct.inventory"),
            listing(bench, bench.ids, *command),
        )
        yield Row("inventory, 100 accounts of 10", inventory)
        ratio = planned.seconds / inventory.seconds
        yield Row(f"plan of those 1,000 hosts: {ratio:.2f} times that, of at most 2", planned)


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


CASES = {
    case.__name__: case
    for case in (
        *(hundred, parallel_map, one, thousand, over_tls, plan, unreachable),
        *(records, prune, s3),
    )
}
