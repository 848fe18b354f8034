"""A run's own VPC in one account, and what the checks make in it."""

import functools
import uuid

from botocore.exceptions import ClientError

from acceptance.accounts import RUN_TAG
from acceptance.accounts import Account
from acceptance.accounts import Json
from acceptance.accounts import tags_of
from acceptance.expecting import Skipped
from acceptance.expecting import Unmet
from acceptance.expecting import code_of
from acceptance.expecting import eventually
from acceptance.expecting import expect
from acceptance.expecting import only
from acceptance.expecting import patiently
from saltext_ec2xacct.ec2 import query

IMAGE_PARAMETER = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
_ADDRESSES = "10.213.0.0/24"
#: Dollars an hour: just over the least that EC2 takes as a spot price.
LOW_PRICE = "0.0011"


def other_size(size: str) -> str:
    """Give the instance type that one host is changed to."""
    return "t3.small" if size == "t3.micro" else "t3.micro"


class Site:
    """Whatever this makes is tagged in the call that makes it, so a sweep can always find it."""

    def __init__(self, account: Account, run_id: str, size: str) -> None:
        self.account, self.ec2, self.run_id, self.size = account, account.ec2, run_id, size
        #: Of the VPC, the subnet and the first security group.
        self.name = f"ec2xacct-{run_id}"
        self.zone = self._zone()
        self._check_size()
        self.vpc = self._make("create_vpc", "vpc", CidrBlock=_ADDRESSES)["Vpc"]["VpcId"]
        self.subnet = self._make(
            "create_subnet",
            "subnet",
            VpcId=self.vpc,
            CidrBlock=_ADDRESSES,
            AvailabilityZone=self.zone,
        )["Subnet"]["SubnetId"]
        self._open_way_out()
        self.group = self.add_group(self.name)

    def _zones_with(self, size: str) -> set[str]:
        offers = self.account.describe(
            "describe_instance_type_offerings",
            "InstanceTypeOfferings",
            LocationType="availability-zone",
            Filters=[query.exactly("instance-type", size)],
        )
        return {offer["Location"] for offer in offers}

    def _zone(self) -> str:
        """Choose an ordinary zone that has the instance types. Not every zone does."""
        zones = {
            zone["ZoneName"]
            for zone in self.ec2.describe_availability_zones()["AvailabilityZones"]
            if (zone["ZoneType"], zone["State"]) == ("availability-zone", "available")
        }
        for size in (self.size, other_size(self.size)):
            if not (zones := zones & self._zones_with(size)):
                raise Unmet(f"No zone of {self.account.region} has {size}. Give another --size.")
        return min(zones)

    def _check_size(self) -> None:
        """Refuse a type that cannot boot the image, or whose console cannot be read at once."""
        (kind,) = self.ec2.describe_instance_types(InstanceTypes=[self.size])["InstanceTypes"]
        architectures = kind["ProcessorInfo"]["SupportedArchitectures"]
        if kind.get("Hypervisor") != "nitro" or "x86_64" not in architectures:
            raise Unmet(f"{self.size} is not an x86 Nitro type. Give another --size, or none.")

    def _open_way_out(self) -> None:
        """Let hosts fetch Salt. A public address costs far less than a NAT gateway."""
        gateway = self._make("create_internet_gateway", "internet-gateway")
        to_gateway = gateway["InternetGateway"]["InternetGatewayId"]
        patiently(self.ec2.attach_internet_gateway, InternetGatewayId=to_gateway, VpcId=self.vpc)
        routes = self._make("create_route_table", "route-table", VpcId=self.vpc)
        table = routes["RouteTable"]["RouteTableId"]
        eventually("The gateway's VPC", lambda: self._attached(to_gateway), [self.vpc])
        patiently(
            self.ec2.create_route,
            RouteTableId=table,
            DestinationCidrBlock="0.0.0.0/0",
            GatewayId=to_gateway,
        )
        patiently(self.ec2.associate_route_table, RouteTableId=table, SubnetId=self.subnet)
        patiently(
            self.ec2.modify_subnet_attribute,
            SubnetId=self.subnet,
            MapPublicIpOnLaunch={"Value": True},
        )

    def _attached(self, gateway: str) -> list[str]:
        reply = patiently(self.ec2.describe_internet_gateways, InternetGatewayIds=[gateway])
        return [link["VpcId"] for one in reply["InternetGateways"] for link in one["Attachments"]]

    def _make(self, operation: str, kind: str, **params: object) -> Json:
        tagging = self.tagging(kind, Name=self.name)
        return patiently(getattr(self.ec2, operation), **params, **tagging)

    def tagging(self, *kinds: str, **tags: str) -> Json:
        """Give the parameter that puts the run's tag, and ``tags``, on these kinds of resource."""
        return query.tag_specifications(dict.fromkeys(kinds, tags | {RUN_TAG: self.run_id}))

    def add_group(self, name: str) -> str:
        """Make a security group that lets nothing in."""
        params = {"GroupName": name, "Description": "Acceptance suite", "VpcId": self.vpc}
        return self._make("create_security_group", "security-group", **params)["GroupId"]

    def add_interface(self, **params: object) -> str:
        params |= {"SubnetId": self.subnet, "Groups": [self.group]}
        reply = self._make("create_network_interface", "network-interface", **params)
        return reply["NetworkInterface"]["NetworkInterfaceId"]

    def add_address(self) -> str:
        return self._make("allocate_address", "elastic-ip", Domain="vpc")["AllocationId"]

    def add_template(self, data: Json) -> str:
        params = {"LaunchTemplateName": self.name, "LaunchTemplateData": data}
        reply = self._make("create_launch_template", "launch-template", **params)
        return reply["LaunchTemplate"]["LaunchTemplateId"]

    def add_volume(self, **params: object) -> str:
        """Make a volume, by default the smallest, and wait until it can be attached."""
        params = {"AvailabilityZone": self.zone, "Size": 1, "VolumeType": "gp3"} | params
        volume = self._make("create_volume", "volume", **params)["VolumeId"]
        eventually("A new volume's state", lambda: self.volume(volume)["State"], "available")
        return volume

    def volume(self, volume: str) -> Json:
        volumes = functools.partial(self.account.describe, "describe_volumes", "Volumes")
        return only(volumes, VolumeIds=[volume])

    @functools.cached_property
    def image(self) -> str:
        return self.account.ssm.get_parameter(Name=IMAGE_PARAMETER)["Parameter"]["Value"]

    def request(self, **tags: str) -> Json:
        """Give the parameters of a launch, with a new client token."""
        return self.tagging("instance", "volume", "network-interface", **tags) | {
            "ImageId": self.image,
            "InstanceType": self.size,
            "MinCount": 1,
            "MaxCount": 1,
            "SubnetId": self.subnet,
            "SecurityGroupIds": [self.group],
            "ClientToken": uuid.uuid4().hex,
        }

    def launch(self, request: Json) -> str:
        """Launch an instance without the driver, and wait until it runs."""
        instance = patiently(self.ec2.run_instances, **request)["Instances"][0]["InstanceId"]
        self.await_state(instance, "running")
        return instance

    def refused_spot(self) -> Json:
        """Give a spot launch that EC2 has just refused for its price."""
        market = {"MarketType": "spot", "SpotOptions": {"MaxPrice": LOW_PRICE}}
        request = self.request() | {"InstanceType": other_size(self.size)}
        request |= {"InstanceMarketOptions": market}
        try:
            (instance,) = patiently(self.ec2.run_instances, **request)["Instances"]
        except ClientError as error:
            if "ServiceLinkedRole" in code_of(error):
                raise Skipped("The account has no role AWSServiceRoleForEC2Spot.") from error
            expect("A spot launch at too low a price", code_of(error), "SpotMaxPriceTooLow")
            return request
        patiently(self.ec2.terminate_instances, InstanceIds=[instance["InstanceId"]])
        self.await_state(instance["InstanceId"], "terminated")
        raise Skipped(f"Spot costs no more than ${LOW_PRICE} an hour here.")

    def instance(self, instance: str) -> Json:
        return only(self.account.instances, InstanceIds=[instance])

    def await_state(self, instance: str, state: str) -> None:
        def current() -> str:
            found = self.instance(instance)
            if found["State"]["Name"] == "terminated" != state:
                raise Unmet(f"The instance ended: {found.get('StateReason', {}).get('Message')}")
            return found["State"]["Name"]

        eventually("The instance's state", current, state)

    def disk(self, instance: str) -> str:
        """Give an instance's only volume, which a new one may not list at first."""
        disks: list[Json] = []

        def count() -> int:
            disks[:] = self.instance(instance)["BlockDeviceMappings"]
            return len(disks)

        eventually("The instance's disks", count, 1)
        return disks[0]["Ebs"]["VolumeId"]

    def console(self, instance: str) -> str:
        reply = patiently(self.ec2.get_console_output, InstanceId=instance, Latest=True)
        return reply.get("Output", "")

    def hosts(self) -> dict[str, str]:
        """Give the name of each of the run's live instances that has one, by its id."""
        return {
            instance["InstanceId"]: tags["Name"]
            for instance in self.account.instances(Filters=[self.ours])
            if (tags := tags_of(instance)).get(RUN_TAG) == self.run_id
            and "Name" in tags
            and instance["State"]["Name"] not in ("shutting-down", "terminated")
        }

    def end_hosts(self) -> None:
        """End the instances that have names, since a new account may run only two at a time."""
        for instance in self.hosts():
            patiently(self.ec2.terminate_instances, InstanceIds=[instance])

    @property
    def ours(self) -> Json:
        """The filter for what has the run's tag."""
        return query.exactly(f"tag:{RUN_TAG}", self.run_id)
