"""What each type of volume takes, and what a change of type does to its speed."""

from typing import Any

from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import clash
from saltext_ec2xacct.sandbox.ec2.job import invalid

WITH_IOPS = ("gp3", "gp3a", "io1", "io2", "io2a")
_WITH_THROUGHPUT = ("gp3", "gp3a")


def teach_moto() -> None:
    """Add the types that are newer than moto."""
    from moto.ec2.models import elastic_block_store as store

    store.IOPS_REQUIRED_VOLUME_TYPES[:] = ("io1", "io2", "io2a")
    store.IOPS_SUPPORTED_VOLUME_TYPES[:] = WITH_IOPS
    store.THROUGHPUT_SUPPORTED_VOLUME_TYPES[:] = _WITH_THROUGHPUT


def prepare_change(job: Job, volume: Any) -> None:
    """Refuse a change that the type rules out, and reset the speeds that a new type resets."""
    kind = job.params.get("VolumeType", volume.volume_type)
    for parameter, kinds in (("Iops", WITH_IOPS), ("Throughput", _WITH_THROUGHPUT)):
        if parameter in job.params and kind not in kinds:
            raise clash(f"The parameter {parameter.lower()} is not supported for {kind} volumes.")
    held = volume.attachment
    if kind in ("st1", "sc1") and held and held.device == held.instance.root_device_name:
        raise invalid(f"A root volume cannot be of type {kind}.")
    if kind != volume.volume_type:
        volume.iops = 3000 if kind in WITH_IOPS else None
        volume.throughput = (volume.throughput or 125) if kind in _WITH_THROUGHPUT else None
