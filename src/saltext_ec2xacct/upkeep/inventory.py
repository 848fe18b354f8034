"""``ec2xacct.inventory``: lists the instances of many accounts, in slim rows."""

from collections.abc import Collection

from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts.minions import Minion
from saltext_ec2xacct.hosts.minions import Minions
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.upkeep import filters


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    """List what passes the filters."""
    sieve = filters.Sieve.of(args)
    taken = filters.Scope.of(cloud.config, args).take(sieve.search)
    listed, shared = sorted(taken.found, key=filters.order), filters.namesakes(taken.found)
    warnings = []
    try:
        minions = Minions(Master.of(cloud.config))
        rows = [_row(found, shared, minions.of(found)) for found in listed]
    except (Failure, OSError) as error:  # AWS's side is worth having without the master's.
        warnings.append(f"Profiles and minion keys are not known. {failures.describe(error)}")
        rows = [_row(found, shared, None) for found in listed]
    failed = filters.failures(cloud, taken.misses)
    return {
        "instances": rows,
        "namesakes": shared,
        "failures": failed,
        "warnings": warnings,
        "retcode": int(bool(failed)),
    }


def _row(found: Found, shared_names: Collection[str], minion: Minion | None) -> dict[str, object]:
    instance = found.instance
    return filters.identity(found.aliases[0], instance) | {
        "size": instance.size,
        "image": instance.image,
        "private_ip": instance.private_ip or None,
        "public_ip": instance.public_ip or None,
        "launched": instance.launched,
        "namesake": instance.live and instance.name in shared_names,
        "tags": instance.tags,
        "profile": minion.profile if minion else None,
        "key": minion.key if minion else None,
        "minion_id": minion.id if minion and minion.key != "none" else None,
    }
