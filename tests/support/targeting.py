"""Hosts with launch records, and Salt's own pillar compiler and roster loader in this process."""

import time

import salt.config
import salt.pillar
import salt.roster

from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from tests.support.fleet import ACCOUNTS


def master_of(fleet):
    return Master.of(CloudFiles(fleet.salt.config_dir).config)


def deployed(fleet, alias, name, tags=None, state="running", **fields):
    """Adds an instance with the record and the accepted key that a deploy leaves."""
    master, account = master_of(fleet), ACCOUNTS[alias]
    instance_id = fleet.aws.add_instance(account, name, state=state, tags=tags)
    usual = {
        "started": time.time(),
        "profile": f"{alias}-web",
        "key_id": name,
        "public_key": f"key of {instance_id}",
        "instance_id": instance_id,
        "account_id": account,
    }
    record = Record(name, alias, "us-east-1", "", "", **usual | fields)
    master.launches.write(record)
    master.keys.accept(record.key_id, record.public_key)
    return instance_id


def master_opts(fleet, **options):
    opts = salt.config.master_config(str(fleet.salt.config_dir / "master"))
    opts.update(options)
    return opts


def compile_pillar(fleet, minion_id, sent=None, ext=None, extra=None, **options):
    usual = {"ext_pillar_first": True, "ext_pillar": [{"ec2xacct": {}}]}
    compiler = salt.pillar.get_pillar(
        master_opts(fleet, **usual | options),
        {"id": minion_id},
        minion_id,
        ext=ext,
        pillar_override=sent,
        extra_minion_data=extra,
    )
    return compiler.compile_pillar()


def roster(fleet, target, kind="glob", **options):
    opts = master_opts(fleet, **{"roster": "ec2xacct"} | options)
    return salt.roster.Roster(opts, "ec2xacct").targets(target, kind)
