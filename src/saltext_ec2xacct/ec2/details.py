"""Reads what a listing of instances leaves out, and asks for each thing once."""

import functools
from dataclasses import dataclass
from dataclasses import field
from xml.etree.ElementTree import Element

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import marks
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity.account import Account


@dataclass(frozen=True)
class InstanceType:
    architectures: list[str]
    has_instance_store: bool


@dataclass
class Details:
    account: Account
    #: The volumes that are likely to be asked for. The first question reads them all.
    expected_volumes: list[str] = field(default_factory=list)
    #: Termination protection by instance id, for which EC2 has no batch call.
    protections: dict[str, bool] = field(default_factory=dict)
    _volumes: dict[str, Element | None] = field(default_factory=dict)
    _image_names: dict[str, str | None] = field(default_factory=dict)
    _types: dict[str, InstanceType] = field(default_factory=dict)

    def is_protected(self, instance_id: str) -> bool:
        if instance_id not in self.protections:
            self.protections[instance_id] = (
                instances.protection(self.account, instance_id) == "true"
            )
        return self.protections[instance_id]

    def volume(self, volume_id: str) -> Element | None:
        if volume_id not in self._volumes:
            ids = sorted({volume_id, *self.expected_volumes} - self._volumes.keys())
            if len(ids) > instances.MOST_FILTER_VALUES:
                wanted = query.exactly("status", "in-use")
            else:  # Unlike VolumeIds, a filter bears an id that has just gone.
                wanted = query.exactly("volume-id", *ids)
            items = query.paged(
                self.account, "DescribeVolumes", "volumeSet", Filters=[wanted], MaxResults=500
            )
            found = {query.text(item, "volumeId"): item for item in items}
            self._volumes |= {asked: found.get(asked) for asked in ids}
        return self._volumes[volume_id]

    @functools.cached_property
    def unused_volumes(self) -> list[Element]:
        """The volumes that were made for any host, and never attached."""
        filters = [query.exactly("tag-key", marks.UNUSED)]
        return list(query.paged(self.account, "DescribeVolumes", "volumeSet", Filters=filters))

    def image_name(self, image_id: str) -> str | None:
        """Give an image's name, or None if it is deregistered or no longer shared."""
        if image_id not in self._image_names:
            try:
                items = list(
                    query.paged(self.account, "DescribeImages", "imagesSet", ImageIds=[image_id])
                )
            except AwsError as error:
                if not error.code.startswith("InvalidAMIID"):
                    raise
                items = []
            names = {query.text(item, "imageId"): query.text(item, "name") for item in items}
            self._image_names[image_id] = names.get(image_id) or None
        return self._image_names[image_id]

    def instance_type(self, size: str, where: str) -> InstanceType:
        if size not in self._types:
            self._types[size] = self._describe_type(size, where)
        return self._types[size]

    def _describe_type(self, size: str, where: str) -> InstanceType:
        unknown = ConfigError(f"{where}: there is no instance type {size} in {self.account}.")
        try:
            for item in query.paged(
                self.account, "DescribeInstanceTypes", "instanceTypeSet", InstanceTypes=[size]
            ):
                if query.text(item, "instanceType") == size:
                    listed = item.iterfind("processorInfo/supportedArchitectures/item")
                    return InstanceType(
                        [architecture.text or "" for architecture in listed],
                        query.text(item, "instanceStorageSupported") == "true",
                    )
        except AwsError as error:
            if error.code.startswith("InvalidInstanceType"):
                raise unknown from error
            raise
        raise unknown
