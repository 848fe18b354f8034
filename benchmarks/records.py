"""Work whose cost must follow the job, and not the number of records."""

import copy
import dataclasses
import json
import os
import shutil
import time
from unittest import mock

from benchmarks.bench import Row
from benchmarks.bench import Timing
from benchmarks.bench import check
from benchmarks.bench import fleet
from benchmarks.bench import medians
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.sandbox import SaltSandbox
from saltext_ec2xacct.targeting import minion_data
from tests.support.deploying import FINGER

SIZES = (2_000, 20_000)
COMPILES = 1_000


class Recorded:
    """A master with so many records of a group's members, all named worker and long ended."""

    def __init__(self, bench, count):
        self.bench, self.account = bench, bench.accounts[0]
        bench.salt.profiles(
            {"workers": {"provider": "a0", "auto_enroll": True, "master_finger": FINGER}}
        )
        self.master = Master.of(CloudFiles(bench.salt.config_dir).config)
        self.add_ended(count)

    def add_ended(self, count):
        for number in range(count):
            self.add("worker", f"i-{number:017x}", f"workers-i-{number:017x}", "enrolled")

    def add(self, name, instance_id, minion_id, origin):
        record = Record(name, "a0", "us-east-1", origin, "ready", account_id=self.account)
        record.instance_id, record.launched_at, record.profile = instance_id, 1, "workers"
        record.bind_key(minion_id, f"key of {minion_id}")
        dataclasses.replace(self.master.records, durable=False).write(record)
        (self.master.keys.folder / "minions" / minion_id).write_text(record.public_key)
        return record

    def pillar(self, origin):
        """Give the work of many compiles in one process, each just after a write."""
        instance_id = self.bench.aws.add_instance(self.account, origin)
        names = {"launched": ("web1", "web1"), "enrolled": ("worker", f"workers-{instance_id}")}
        name, minion_id = names[origin]
        record = self.add(name, instance_id, minion_id, origin)
        record.launched_at = time.time()
        opts = {"conf_file": str(self.bench.salt.config_dir / "master")}

        def work():
            seconds = 0
            for _ in range(COMPILES):
                dataclasses.replace(self.master.records, durable=False).write(record)
                started = time.monotonic()
                data = minion_data.of(opts, minion_id, minion_data.Options(3600, False))
                seconds += time.monotonic() - started
                check(data["instance_id"] == instance_id, f"{minion_id} got {data}.")
            return Timing(seconds, 0, 0, "")

        return work

    def enroll(self):
        aws, pending = self.bench.aws, self.master.keys.folder / "minions_pre"
        template = self.bench.salt.runner("ec2xacct.userdata", "workers").json
        tags = [{"Key": k, "Value": v} for k, v in {"Name": "worker", **template["tags"]}.items()]
        ec2 = aws.client("ec2", self.account)
        for instance in ec2.run_instances(
            ImageId=aws.image,
            MinCount=10,
            MaxCount=10,
            UserData=template["userdata"],
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
        )["Instances"]:
            member = instance["InstanceId"]
            while member not in aws.habits.guest.public_keys:
                ec2.describe_instances(InstanceIds=[member])
                ec2.get_console_output(InstanceId=member)
            (pending / f"workers-{member}").write_text(aws.habits.guest.public_keys[member])
        timing = self.bench.time("salt-run", "ec2xacct.enroll")
        check(len(_report(timing)["accepted"]) == 10, timing.output)
        return timing

    def audit(self, count):
        timing = self.bench.time("salt-run", "ec2xacct.audit")
        kinds = [finding["kind"] for finding in _report(timing)["findings"]]
        check(kinds.count("ended") == count, f"Audit found {kinds.count('ended')} of {count}.")
        return timing

    def prune(self, count):
        self.add_ended(count)
        timing = self.bench.time("salt-run", "ec2xacct.audit", "prune=True")
        check(
            len(_report(timing)["pruned"]) == count and not self.master.keys.accepted(),
            timing.output,
        )
        return timing


def _report(timing):
    return json.JSONDecoder().raw_decode(timing.output[timing.output.index("{") :])[0]


def records(runs):
    for count in SIZES:
        with fleet(1, 0) as bench, mock.patch.dict(os.environ, bench.salt.environment()):
            recorded, size = Recorded(bench, count), f"{count:,} records"
            (audit,) = medians(runs, lambda: recorded.audit(count))  # noqa: B023
            yield Row(f"audit, {size}: {len(bench.aws.calls(service='ec2'))} calls", audit)
            for origin in ("launched", "enrolled"):
                (pillar,) = medians(runs, recorded.pillar(origin))
                yield Row(f"{COMPILES:,} pillars of one {origin} minion, {size}", pillar)
            yield Row(f"enroll of 10 members, {size}", *medians(runs, recorded.enroll))


def prune(_runs):
    """Time one run of each size, with no latency to hide what the master itself spends."""
    for count in (200, 2_000):
        with fleet(1, 0) as bench:
            bench.aws.habits.latency = 0
            yield Row(f"prune of {count:,} members of one name", Recorded(bench, 0).prune(count))


def s3(runs):
    """Plan 1,000 recorded hosts on a master with local records, and on one with records in S3."""
    with fleet(100, 10) as local, SaltSandbox(local.aws, local.salt.root / "shared") as salt:
        shared, aws = copy.copy(local), local.aws
        shared.salt = salt
        usual = {"image": aws.image, "size": "t3.micro", "deploy": False}
        hosts = {f"a{number}": [f"host-{number}-{n}" for n in range(10)] for number in range(100)}
        aliases = {account: f"a{number}" for number, account in enumerate(local.accounts)}

        def planning(bench):
            bench.salt.providers(local.providers)
            bench.salt.profiles({alias: {"provider": alias, **usual} for alias in hosts})
            master = Master.of(CloudFiles(bench.salt.config_dir).config)
            for one in aws.instances():
                record = Record(one.name, aliases[one.account], one.region, "launched", "ready")
                record.instance_id, record.account_id, record.launched_at = one.id, one.account, 1
                record.bind_key(one.name, f"key of {one.id}")
                dataclasses.replace(master.records, durable=False).write(record)
                (master.keys.folder / "minions" / one.name).write_text(record.public_key)
            path = bench.salt.write("all.map", hosts)

            def work():
                timing = bench.time("salt-run", "ec2xacct.plan", f"map={path}")
                statuses = [row["status"] for row in _report(timing)["hosts"]]
                check(statuses == ["as_configured"] * 1000, timing.output[-2000:])
                return timing

            return work

        works = planning(local), planning(shared)
        aws.client("s3", local.accounts[0]).create_bucket(Bucket="bench")
        salt.configure("cloud", ec2_records={"bucket": "bench", "provider": "a0"})
        yield Row("upload of 1,000 records", shared.time("salt-run", "ec2xacct.sync", "init=True"))
        on_disk, in_s3 = medians(runs, *works)
        ratio, calls = in_s3.seconds / on_disk.seconds, len(aws.calls(service="s3"))
        yield Row("plan of 1,000 hosts, local records", on_disk)
        yield Row(f"in S3: {ratio:.2f} times that, of at most 1.5, with {calls} calls", in_s3)

        opts = {"conf_file": str(salt.config_dir / "master")}
        with mock.patch.dict(os.environ, salt.environment()):
            minion_data.of(opts, "host-0-0", options := minion_data.Options(3600, False))
            aws.clear_trail()
            started = time.monotonic()
            for _ in range(COMPILES):
                check(minion_data.of(opts, "host-0-0", options), "host-0-0 got no pillar.")
        timing = Timing(time.monotonic() - started, 0, 0, "")
        check(not aws.calls(service="s3"), "A warm pillar called S3.")
        yield Row(f"{COMPILES:,} warm pillars from S3's records: 0 calls", timing)
        shutil.rmtree(salt.pki_dir)
        rebuilt = shared.time("salt-run", "ec2xacct.sync")
        check(len(salt.accepted_keys()) == 1000, rebuilt.output[-2000:])
        yield Row("sync of a rebuilt master, 1,000 hosts", rebuilt)
