"""Resolves the names in a profile, in the account and region that it launches in."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field
from typing import Any
from typing import TypeVar
from typing import cast
from xml.etree.ElementTree import Element

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.identity.account import Account

log = logging.getLogger(__name__)
T = TypeVar("T")

_TRUSTED_OWNERS = ["self", "amazon", "aws-marketplace"]


def is_image_id(image: str) -> bool:
    return image.startswith(("ami-", "resolve:ssm:"))


@dataclass
class Lookups:
    account: Account
    #: Answers so far, for this account and region alone. Plain data, so that it reaches workers.
    known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def _once(self, key: tuple[Any, ...], ask: Callable[[], T]) -> T:
        if key not in self.known:
            self.known[key] = ask()
        return cast(T, self.known[key])

    def _needed(self, key: tuple[Any, ...], ask: Callable[[], T], where: str) -> T:
        """A lookup without which there is no launch."""
        try:
            return self._once(key, ask)
        except AwsError as error:
            said = f"{where} could not be looked up. {error}"
            raise AwsError(said, error.code, uncertain=error.uncertain) from None

    def _precaution(self, key: tuple[Any, ...], ask: Callable[[], T]) -> T | None:
        """None if the role may not make the check."""

        def ask_if_allowed() -> T | None:
            try:
                return ask()
            except AwsError as error:
                if not error.denied:
                    raise
                log.warning("The check of the %s is skipped: %s", key[0], error)
                self.known["skipped", key[0]] = str(error)
                return None

        return self._once(key, ask_if_allowed)

    @property
    def skipped(self) -> list[str]:
        """The denial that stopped each precaution."""
        return [said for key, said in self.known.items() if key[0] == "skipped"]

    def _items(self, operation: str, set_name: str, **params: Any) -> list[Element]:
        return list(query.paged(self.account, operation, set_name, **params))

    def image_id(self, image: str, owners: list[str], where: str) -> str:
        if is_image_id(image):
            return image
        key = ("image", image, *owners)
        return self._needed(key, lambda: self._newest(image, owners, where), where)

    def _newest(self, name: str, owners: list[str], where: str) -> str:
        filters = [query.pattern("name", name), query.pattern("state", "available")]
        scopes = [{"Owners": owners or _TRUSTED_OWNERS}]
        if not owners:
            scopes.append({"ExecutableUsers": ["self"]})
        found = [
            item
            for scope in scopes
            for item in self._items("DescribeImages", "imagesSet", Filters=filters, **scope)
        ]
        if not found:
            searched = (
                f"images owned by {', '.join(owners)} were searched (image_owner)."
                if owners
                else "the account's own images, those shared with it, Amazon's and the "
                "Marketplace's were searched. For anyone else's public image, set image_owner."
            )
            raise ConfigError(
                f"{where}: no image is named {name!r} in {self.account}. Only {searched}"
            )
        return query.text(max(found, key=lambda item: query.text(item, "creationDate")), "imageId")

    def root_device(self, image_id: str, where: str) -> str | None:
        """None if the image's root is not an EBS volume."""

        def ask() -> str | None:
            wanted = self._behind_parameter(image_id)
            for item in self._items("DescribeImages", "imagesSet", ImageIds=[wanted]):
                if query.text(item, "imageId") == wanted:
                    ebs = query.text(item, "rootDeviceType") != "instance-store"
                    return query.text(item, "rootDeviceName") if ebs else None
            raise ConfigError(f"{where}: there is no image {wanted} in {self.account}.")

        return self._needed(("root device", image_id), ask, where)

    def _behind_parameter(self, image: str) -> str:
        if not image.startswith("resolve:ssm:"):
            return image
        reply = self.account.call("ssm", "GetParameter", Name=image.removeprefix("resolve:ssm:"))
        return str(reply["Parameter"]["Value"])

    def check_zone(self, zone: str, where: str) -> None:
        def ask() -> list[str]:
            items = self._items("DescribeAvailabilityZones", "availabilityZoneInfo")
            return [
                query.text(item, "zoneName")
                for item in items
                if query.text(item, "zoneState") == "available"
            ]

        zones = self._precaution(("availability zone",), ask)
        if zones is not None and zone not in zones:
            raise ConfigError(
                f"{where}: {zone} is not available in {self.account}. Use one of: "
                f"{', '.join(zones)}."
            )

    def subnet_id(self, name: str, zone: str | None, where: str) -> str:
        def ask() -> str:
            filters = [query.exactly("tag:Name", name)]
            found = {
                query.text(item, "subnetId"): query.text(item, "vpcId")
                for item in self._items("DescribeSubnets", "subnetSet", Filters=filters)
                if query.tags_of(item).get("Name") == name
                and zone in (None, query.text(item, "availabilityZone"))
            }
            place = f"{zone} of {self.account}" if zone else self.account
            if not found:
                raise ConfigError(
                    f"{where}: no subnet is named {name!r} in {place}. Correct the name, or "
                    "give its id: the name of a subnet shared from another account is not visible."
                )
            if len(found) > 1:
                raise ConfigError(
                    f"{where}: {', '.join(found)} are all named {name!r} in {place}. "
                    "Give the id of one."
                )
            ((subnet_id, self.known["subnet's VPC", subnet_id]),) = found.items()
            return subnet_id

        return self._needed(("subnet", name, zone), ask, where)

    def _vpc_of(self, subnet_id: str, where: str) -> str | None:
        def ask() -> str:
            filters = [query.exactly("subnet-id", subnet_id)]
            for item in self._items("DescribeSubnets", "subnetSet", Filters=filters):
                if query.text(item, "subnetId") == subnet_id:
                    return query.text(item, "vpcId")
            raise ConfigError(f"{where}: there is no subnet {subnet_id} in {self.account}.")

        return self._precaution(("subnet's VPC", subnet_id), ask)

    def _default_vpc(self) -> str | None:
        def ask() -> str | None:
            items = self._items("DescribeVpcs", "vpcSet")
            default = (item for item in items if query.text(item, "isDefault") == "true")
            return next((query.text(item, "vpcId") for item in default), None)

        return self._precaution(("default VPC",), ask)

    def _groups(self, name: str) -> dict[str, str]:
        filters = [query.exactly("group-name", name)]
        return {
            query.text(item, "groupId"): query.text(item, "vpcId")
            for item in self._items("DescribeSecurityGroups", "securityGroupInfo", Filters=filters)
            if query.text(item, "groupName") == name
        }

    def group_id(self, name: str, subnet_id: str | None, where: str) -> str:
        groups = self._needed(("group", name), lambda: self._groups(name), where)
        if subnet_id:
            vpc = self._vpc_of(subnet_id, where)
        else:
            vpc = self._default_vpc() if len(groups) > 1 else None
        found = [group for group in groups if vpc in (None, groups[group])]
        if not found:
            raise self._no_group(name, f"{vpc} of {self.account}" if vpc else self.account, where)
        if len(found) > 1:
            raise ConfigError(
                f"{where}: {', '.join(found)} are all named {name!r} in {self.account}, and the "
                "VPC is not known. Give the id of one."
            )
        return found[0]

    def check_group(self, name: str, where: str) -> None:
        """For a name that EC2 will resolve itself, in the default VPC."""
        if self._precaution(("security group", name), lambda: self._groups(name)) == {}:
            raise self._no_group(name, self.account, where)

    @staticmethod
    def _no_group(name: str, place: object, where: str) -> ConfigError:
        fix = (
            "An id goes in securitygroupid, or in an interface's SecurityGroupId."
            if name.startswith("sg-")
            else "Correct the name, or create the group there."
        )
        return ConfigError(f"{where}: no security group is named {name!r} in {place}. {fix}")
