"""EBS volumes, those of a launch included."""

from typing import Any

from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import encryption
from saltext_ec2xacct.sandbox.ec2 import listing
from saltext_ec2xacct.sandbox.ec2 import tags
from saltext_ec2xacct.sandbox.ec2 import transitions
from saltext_ec2xacct.sandbox.ec2 import volume_types
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import clash
from saltext_ec2xacct.sandbox.ec2.job import document
from saltext_ec2xacct.sandbox.ec2.job import inside
from saltext_ec2xacct.sandbox.ec2.job import invalid
from saltext_ec2xacct.sandbox.ec2.job import not_found
from saltext_ec2xacct.sandbox.ec2.job import put
from saltext_ec2xacct.sandbox.wire import Params
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.world import Image


def _volume(job: Job) -> Any:
    volume_id = job.params.get("VolumeId", "")
    if volume_id not in job.store.volumes:
        raise not_found(volume_id)
    return job.store.volumes[volume_id]


def create(job: Job) -> bytes:
    if "Size" not in job.params and "SnapshotId" not in job.params:
        raise Refusal("MissingParameter", "The request must contain size or snapshotId")
    if "Iops" in job.params and job.params.get("VolumeType") not in volume_types.WITH_IOPS:
        raise clash("The parameter iops is not supported for this type of volume.")
    root = job.moto()
    volume_id = root.findtext("volumeId") or ""
    job.note_birth(volume_id)
    put(root, "status", "creating")
    transitions.begin(job, volume_id, "creating")
    if job.params.get("KmsKeyId") in job.world.habits.refused_keys:
        job.store.delete_volume(volume_id)  # EC2 asks KMS only after it has answered.
    return inside(root)


def describe(job: Job) -> bytes:
    """Show passing states, and which volumes go with their instance, which moto leaves out."""
    root = job.moto()
    for item in root.iterfind("volumeSet/item"):
        volume = job.store.volumes[item.findtext("volumeId")]
        if job.is_in(volume.id, "creating"):
            put(item, "status", "creating")
        if job.is_in(volume.id, "modifying"):
            put(item, "size", str(volume.modifications[-1].original_size or volume.size))
    for item in root.iterfind("volumeSet/item/attachmentSet/item"):
        put(item, "status", listing.attachment_state(job, item.findtext("volumeId") or ""))
        instance = job.instance(item.findtext("instanceId") or "")
        disk = instance.block_device_mapping.get(item.findtext("device"))
        put(item, "deleteOnTermination", wire.xml(bool(disk and disk.delete_on_termination)))
    encryption.show_arns(job, root)
    return inside(root)


def _made_volume(job: Job) -> Any:
    volume = _volume(job)
    if job.is_in(volume.id, "creating"):
        raise Refusal("IncorrectState", f"{volume.id} is 'creating'.")
    return volume


def delete(job: Job) -> bytes:
    _made_volume(job)
    return job.passed_on()


def modify(job: Job) -> bytes:
    volume = _made_volume(job)
    if job.is_in(volume.id, "modifying"):
        message = f"Volume {volume.id} cannot be modified in modification state MODIFYING"
        raise Refusal("IncorrectModificationState", message)
    if int(job.params.get("Size", volume.size)) < volume.size:
        raise invalid("New size cannot be smaller than existing size")
    volume_types.prepare_change(job, volume)
    root = job.moto()
    transitions.begin(job, volume.id, "modifying")
    for modification in root.iterfind("volumeModification"):
        put(modification, "modificationState", "modifying")
    return inside(root)


def describe_modifications(job: Job) -> bytes:
    root = job.moto()
    latest = {item.findtext("volumeId"): item for item in root.iterfind("volumeModificationSet/*")}
    for volume_id, item in latest.items():
        if job.is_in(volume_id or "", "modifying"):
            put(item, "modificationState", "modifying")
    return inside(root)


def attach(job: Job) -> bytes:
    volume, instance = _made_volume(job), job.instance(job.params.get("InstanceId", ""))
    if volume.attachment:
        raise Refusal("VolumeInUse", f"{volume.id} is already attached to an instance")
    if instance.state not in ("running", "stopped") or job.is_pending(instance):
        raise Refusal("IncorrectState", f"Instance '{instance.id}' is not 'running'.")
    if volume.zone.name != instance.availability_zone:
        raise Refusal("InvalidVolume.ZoneMismatch", f"{volume.id} is in another zone.")
    if job.params.get("Device") in instance.block_device_mapping:
        raise invalid(f"Attachment point {job.params['Device']} is already in use")
    content = job.passed_on()
    transitions.begin(job, volume.id, "attaching")
    return content


def detach(job: Job) -> bytes:
    volume = _volume(job)
    attachment = volume.attachment
    if not attachment:
        raise Refusal("IncorrectState", "The volume is in the 'available' state.")
    if job.params.get("InstanceId") not in (None, attachment.instance.id):
        raise Refusal("InvalidAttachment.NotFound", "The volume is not attached to that instance.")
    if job.params.get("Device") not in (None, attachment.device):
        raise Refusal("InvalidAttachment.NotFound", "The volume is not attached at that device.")
    instance_id, device = attachment.instance.id, attachment.device

    def finish() -> None:
        if volume.attachment is attachment:  # Or its instance has ended meanwhile.
            job.store.detach_volume(volume.id, instance_id, device)

    transitions.begin(job, volume.id, "detaching", finish)
    return document(
        {"volumeId": volume.id, "instanceId": instance_id, "device": device, "status": "detaching"}
    )


def disks_of_launch(job: Job, image: Image | None) -> list[Params]:
    """Lay the request's mappings over the image's root disk, which moto would drop."""
    root = image.root_device if image else "/dev/sda1"
    disks = {root: {"DeviceName": root, "Ebs.VolumeSize": "8"}}
    for entry in job.structures("BlockDeviceMapping"):
        device = entry.get("DeviceName", "")
        if "NoDevice" in entry or "VirtualName" in entry:
            continue
        disks[device] = disks.get(device, {}) | entry
        if not device or not disks[device].keys() & {"Ebs.VolumeSize", "Ebs.SnapshotId"}:
            raise Refusal("InvalidBlockDeviceMapping", "A mapping needs a device and a size.")
    return list(disks.values())


def give_disks(job: Job, instance: Any, disks: list[Params]) -> None:
    instance.teardown_defaults()
    for disk in disks:
        volume = job.store.create_volume(
            size=int(disk.get("Ebs.VolumeSize", 0)) or None,
            zone_name=instance.availability_zone,
            snapshot_id=disk.get("Ebs.SnapshotId"),
            encrypted=wire.is_true(disk.get("Ebs.Encrypted")),
            kms_key_id=disk.get("Ebs.KmsKeyId"),
            volume_type=disk.get("Ebs.VolumeType"),
            iops=int(disk.get("Ebs.Iops", 0)) or None,
            throughput=int(disk.get("Ebs.Throughput", 0)) or None,
        )
        volume.add_tags(tags.specified(job, "volume"))
        delete = wire.is_true(disk.get("Ebs.DeleteOnTermination", "true"))
        job.store.attach_volume(volume.id, instance.id, disk["DeviceName"], delete)
