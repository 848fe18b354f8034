"""The volumes and network interfaces that are attached to an instance, whoever made them."""

from dataclasses import dataclass

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.identity.account import Account


@dataclass(frozen=True)
class Attachment:
    #: The id of the volume or the interface.
    id: str
    instance_id: str
    ends_with_instance: bool
    #: A volume's device name, or an interface's network card and device index.
    place: str | tuple[int, int]
    #: Whether it is the root volume or the primary interface, which every launch has.
    primary: bool
    attachment_id: str = ""

    def was_asked_for(self, launch: query.Params) -> bool:
        """Tell whether these parameters of RunInstances put something in its place."""
        devices = [
            disk["DeviceName"] for disk in launch.get("BlockDeviceMappings", ()) if "Ebs" in disk
        ]
        places = [*devices, *map(requested_place, launch.get("NetworkInterfaces", ()))]
        return self.primary or self.place in places

    def keep(self, account: Account) -> None:
        """Have it outlive its instance."""
        if not self.ends_with_instance:
            return
        if isinstance(self.place, str):
            end_volumes_with(account, self.instance_id, [self.place], False)
        else:
            change = {"AttachmentId": self.attachment_id, "DeleteOnTermination": False}
            modify_interface(account, self.id, {"Attachment": change})


def requested_place(entry: query.Params) -> tuple[int, int]:
    return entry.get("NetworkCardIndex", 0), entry.get("DeviceIndex", 0)


def of(instance: Instance) -> list[Attachment]:
    found = []
    for disk in instance.item.iterfind("blockDeviceMapping/item"):
        device = query.text(disk, "deviceName")
        ends = query.text(disk, "ebs/deleteOnTermination") == "true"
        root = device == instance.text("rootDeviceName")
        found.append(Attachment(query.text(disk, "ebs/volumeId"), instance.id, ends, device, root))
    for interface in instance.item.iterfind("networkInterfaceSet/item"):
        for attachment in interface.iterfind("attachment"):
            place = instances.place_of(attachment)
            found.append(
                Attachment(
                    id=query.text(interface, "networkInterfaceId"),
                    instance_id=instance.id,
                    ends_with_instance=query.text(attachment, "deleteOnTermination") == "true",
                    place=place,
                    primary=place == (0, 0),
                    attachment_id=query.text(attachment, "attachmentId"),
                )
            )
    return found


def end_volumes_with(account: Account, instance_id: str, devices: list[str], delete: bool) -> None:
    """Set whether the volumes at these devices are deleted with their instance."""
    mappings = [{"DeviceName": name, "Ebs": {"DeleteOnTermination": delete}} for name in devices]
    waiting.ride_out(
        lambda: query.call(
            account, "ModifyInstanceAttribute", InstanceId=instance_id, BlockDeviceMappings=mappings
        ),
        # Until an attachment completes, EC2 says that the device has no volume.
        passing=lambda error: error.not_found or error.code == "InvalidInstanceAttributeValue",
    )


def modify_interface(account: Account, interface_id: str, change: query.Params) -> None:
    waiting.ride_out(
        lambda: query.call(
            account, "ModifyNetworkInterfaceAttribute", NetworkInterfaceId=interface_id, **change
        )
    )
