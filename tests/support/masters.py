"""Several masters in this process, each with files of its own, that share the fleet's AWS."""

import contextlib
import copy
import datetime
from unittest import mock

from saltext_ec2xacct.master import leases
from saltext_ec2xacct.runners import ec2xacct_sync
from saltext_ec2xacct.sandbox import SaltSandbox
from saltext_ec2xacct.sandbox import backend
from tests.support.fleet import DEV

BUCKET, PREFIX = "shop-salt", "prod/"
SETTING = {"bucket": BUCKET, "prefix": PREFIX, "provider": "dev"}


def run(fleet, function, *args, **kwargs):
    """Call one of our runners on this master."""
    opts = {"conf_file": str(fleet.salt.config_dir / "master")}
    with mock.patch.multiple(function.__module__, __opts__=opts, __context__={}, create=True):
        return function(*args, **kwargs)


def sync(fleet, exits=0, **arguments):
    report = run(fleet, ec2xacct_sync.sync, **arguments)
    assert report["retcode"] == exits, report
    return report


def changes(report):
    return {row["id"]: row["change"] for row in report["keys"]}


def s3(fleet):
    return fleet.aws.client("s3", DEV)


def share(fleet, init=True, **options):
    """Make the bucket in dev, and have the master keep its records there."""
    s3(fleet).create_bucket(Bucket=BUCKET)
    fleet.salt.configure("cloud", ec2_records=SETTING, **options)
    if init:
        sync(fleet, init=True)


@contextlib.contextmanager
def another(fleet, name, **options):
    """Give a master with the fleet's providers and profiles, and nothing else."""
    with SaltSandbox(fleet.aws, fleet.salt.root.with_name(name)) as salt:
        other = copy.copy(fleet)
        other.salt = salt
        salt.providers(fleet.providers)
        salt.profiles(fleet.profiles)
        salt.configure("cloud", **{"ec2_records": SETTING} | options)
        yield other


def objects(fleet, folder):
    listed = s3(fleet).list_objects_v2(Bucket=BUCKET, Prefix=f"{PREFIX}{folder}/")
    return [item["Key"] for item in listed.get("Contents", ())]


def lapse(fleet):
    """Make every hold as old as if its holder had not been heard from for too long."""
    with backend.lock:
        store = backend.store("s3", DEV, "aws")
        for key in list(store.get_bucket(BUCKET).keys):
            if key.startswith(f"{PREFIX}holds/"):
                age = datetime.timedelta(seconds=leases.LENGTH + 2)
                store.get_object(BUCKET, key).last_modified -= age


def s3_calls(fleet):
    return [call.action for call in fleet.aws.calls(service="s3")]
