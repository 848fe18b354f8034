"""``ec2xacct.forget``: gives up a record that is damaged, or whose account cannot be asked."""

import re

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts import lookup
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.master.store import Damaged


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    """Remove a record with the key that it holds. Nothing in AWS is changed."""
    host_id, test = str(args["id"]), values.boolean(args["test"], "test")
    if not re.fullmatch(r"\w[\w-]*", host_id) or args["id"] is None:
        raise ConfigError("ec2xacct.forget needs the id of a record, as ec2xacct.audit prints it.")
    cloud.require_whole()  # A file that Salt could not read may hold the host's provider.
    master = Master.of(cloud.config)
    report: dict[str, object] = {"id": host_id, "name": None, "minion_id": None, "test": test}
    try:
        record = master.records.get(host_id)
    except Damaged as damaged:
        if not test:
            master.records.discard(damaged)
        return report
    if record is None or record.phase == "destroyed":
        raise Failure(f"There is no record {host_id}. ec2xacct.audit prints those to forget.")
    with master.records.hold([record.name]):
        known = lookup.with_survey(lookup.sources(master), Survey(), [record], ())
        host = join.of_record(known, record)
        if host.status != "unconfirmed":
            reason = host.problem or f"EC2 knows of it: {host.found}. Destroy it instead."
            raise Failure(f"The record of {record.name} is kept. {reason}")
        key, others = host.key.own, known.records.of_minion(host.key.id)
        if any(other.id != record.id and other.holds(host.key.id, key) for other in others):
            # Another host has the same key, as a profile's pub_key causes, so the key stays.
            key = record.public_key = None
        if not test:
            master.keys.remove(host.key.id, key)
            master.records.close(record)
    return report | {"name": record.name, "minion_id": host.key.id if key else None}
