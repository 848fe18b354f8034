"""Compares an instance's volumes with ``volumes`` and ``block_device_mappings``."""

import datetime
import functools
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.ec2 import modify
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import unattached
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2.details import Details
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.ec2.volumes import Volume
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.reconcile.differences import Difference

#: What is shown and not changed: our name for it, its parameter, and where a listing has it.
_TRAITS = (
    ("type", "VolumeType", "volumeType"),
    ("iops", "Iops", "iops"),
    ("throughput", "Throughput", "throughput"),
)
#: How far from its instance's launch a volume of that launch is made.
_LAUNCH_WINDOW = datetime.timedelta(minutes=1)


def attached(instance: Instance) -> dict[str, str]:
    """Give the id of the volume at each device."""
    return {disk["device_name"]: disk["volume_id"] for disk in volumes.disks(instance)}


class Disks:
    def __init__(
        self, spec: Spec, instance: Instance, details: Details, new_token: Callable[[], str]
    ) -> None:
        self.spec, self.instance, self.details, self.new_token = spec, instance, details, new_token

    @functools.cached_property
    def _attached(self) -> dict[str, str]:
        return attached(self.instance)

    def differences(self, mappings: Sequence[query.Params]) -> Iterator[Difference]:
        for mapping in (mapping for mapping in mappings if "Ebs" in mapping):
            device, wanted = mapping["DeviceName"], dict(mapping["Ebs"])
            if "VolumeSize" in wanted:
                wanted["Size"] = wanted["VolumeSize"]
            if device in self._attached:
                yield from self._compare(device, wanted, mapped=True)
            else:
                note = "Only a launch maps a device. To add one in place, put it in volumes."
                yield Difference(f"volume {device}", None, _summary(wanted), note=note)
        for volume in self.spec.volumes:
            current = self._attached.get(volume.device)
            if current is None:
                yield self._missing(volume)
            elif volume.volume_id is None:
                yield from self._compare(volume.device, volume.request, mapped=False)
                yield from self._still_unused(volume.device)
            elif volume.volume_id != current:
                note = f"Or detach {current}, and apply again."
                yield Difference(f"volume {volume.device}", current, volume.volume_id, note=note)

    def _missing(self, volume: Volume) -> Difference:
        setting, new = f"volume {volume.device}", volume.volume_id or _summary(volume.request)
        if volume.volume_id in self._attached.values():
            note = "It is attached at another device. Or detach it, and apply again."
            return Difference(setting, None, new, note=note)

        def add() -> None:
            account = self.details.account
            modify.add_volume(account, self.instance, volume, self.spec, self.new_token())

        note = ""
        if not volume.volume_id and (
            spare := unattached.spare(self.instance, volume, self.details.unused_volumes)
        ):
            note = f"Takes up {spare}, which an earlier run made for it and never attached."
        return Difference(setting, None, new, "in_place", note, change=add)

    def _still_unused(self, device: str) -> Iterator[Difference]:
        """Finish for a run that ended between attaching a volume and noting that."""
        if stale := query.tags_of(self._described(device)).get(marks.UNUSED):
            change = functools.partial(marks.set_used, self.details.account, self._attached[device])
            setting = f"volume {device} tag {marks.UNUSED}"
            yield Difference(setting, stale, None, "in_place", change=change)

    def _compare(self, device: str, wanted: query.Params, mapped: bool) -> Iterator[Difference]:
        if wanted.keys().isdisjoint(("Size", "Encrypted", *(trait[1] for trait in _TRAITS))):
            return
        item = self._described(device)
        size = int(query.text(item, "size"))
        setting, new = f"volume {device} size", wanted.get("Size", size)
        volume_id = self._attached[device]
        if new < size:
            yield Difference(setting, size, new, note="A volume cannot shrink.")
        elif new > size and self._is_ours(device, mapped):
            grow = functools.partial(modify.grow_volume, self.details.account, volume_id, new)
            note = "Then extend its file system on the host."
            yield Difference(setting, size, new, "in_place", note, change=grow)
        elif new > size:
            note = (
                f"Nothing shows that {volume_id} was made for this host. Grow it yourself, or if "
                f"it was, give it the tag {marks.MADE_FOR}={self.instance.launch_id} first."
            )
            yield Difference(setting, size, new, "in_place", note, refused=True)
        for name, parameter, path in _TRAITS:
            if parameter in wanted and str(wanted[parameter]) != (old := query.text(item, path)):
                note = f"Or modify {volume_id} yourself: of a volume, apply changes only the size."
                shown = int(old) if old.isdigit() else old or None
                yield Difference(f"volume {device} {name}", shown, wanted[parameter], note=note)
        # Not the other way round, since an account can encrypt every volume.
        if wanted.get("Encrypted") and query.text(item, "encrypted") != "true":
            yield Difference(f"volume {device} encrypted", False, True)

    def _described(self, device: str) -> Element:
        item = self.details.volume(self._attached[device])
        if item is None:
            raise Failure(
                f"EC2 does not list {self._attached[device]}, at {device} of {self.instance}. "
                "Try again."
            )
        return item

    def _mark(self, device: str) -> str | None:
        return query.tags_of(self._described(device)).get(marks.MADE_FOR)

    def _is_ours(self, device: str, mapped: bool) -> bool:
        """Tell by its mark, or if the launch marked nothing, by the launch's having made it."""
        instance, root = self.instance, self.instance.text("rootDeviceName")
        if mark := self._mark(device):
            return mark == instance.launch_id
        if not mapped or (root in self._attached and self._mark(root) == instance.launch_id):
            return False
        return dates_from_launch(instance, query.text(self._described(device), "createTime"))


def dates_from_launch(instance: Instance, time: str) -> bool:
    """Tell whether what was made or attached at this time came with the instance's launch."""
    return abs(_time(time) - _time(instance.created)) <= _LAUNCH_WINDOW


def _time(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(text[: len("2030-01-31T12:00:00")])


def _summary(wanted: query.Params) -> str:
    parts = [
        f"{wanted['Size']} GiB" if "Size" in wanted else None,
        wanted.get("VolumeType"),
        f"from {wanted['SnapshotId']}" if "SnapshotId" in wanted else None,
    ]
    return " ".join(filter(None, parts)) or "a volume"
