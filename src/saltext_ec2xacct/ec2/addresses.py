"""Elastic IPs."""

import logging
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.account import Account

log = logging.getLogger(__name__)

#: Its value is ``<client token of the launch>/<slot>``. An address that we allocated for one
#: instance and the user later gave to another is therefore the user's.
ALLOCATED_FOR = "saltext-ec2xacct:allocated-for"


@dataclass(frozen=True)
class Address:
    allocation_id: str
    public_ip: str
    association_id: str = ""
    mark: str = ""

    def allocated_for(self, instance: Instance) -> bool:
        return bool(instance.client_token) and self.mark.startswith(f"{instance.client_token}/")

    def __str__(self) -> str:
        return f"{self.allocation_id} ({self.public_ip})" if self.allocation_id else self.public_ip

    def as_result(self) -> dict[str, str]:
        return {"allocationId": self.allocation_id, "publicIp": self.public_ip}


def _describe(account: Account, **params: Any) -> list[Address]:
    return [
        Address(
            allocation_id=query.text(item, "allocationId"),
            public_ip=query.text(item, "publicIp"),
            association_id=query.text(item, "associationId"),
            mark=query.tags_of(item).get(ALLOCATED_FOR, ""),
        )
        for item in query.paged(account, "DescribeAddresses", "addressesSet", **params)
    ]


def marked(account: Account, mark: str) -> list[str]:
    found = _describe(account, Filters=[query.exactly(f"tag:{ALLOCATED_FOR}", mark)])
    return [address.allocation_id for address in found if address.mark == mark]


def allocate(account: Account, domain: str, mark: str, tags: dict[str, str]) -> str:
    try:
        tagging = query.tagged("elastic-ip", {**tags, ALLOCATED_FOR: mark})
        root = query.call(account, "AllocateAddress", Domain=domain, **tagging)
    except AwsError as error:
        if not error.denied:
            raise
        # A policy written for the stock driver may not allow tags on addresses.
        root = query.call(account, "AllocateAddress", Domain=domain)
        log.warning(
            "Elastic IP %s could not be tagged, so destroy will never release it. "
            "Allow ec2:CreateTags on elastic IPs.",
            query.text(root, "allocationId"),
        )
    return query.text(root, "allocationId")


def on_instance(account: Account, instance: Instance, to_release: bool) -> list[Address]:
    """If they are only to be named, their public addresses will do."""
    elastic = {
        query.text(association, "publicIp")
        for association in instance.item.iter("association")
        if query.text(association, "ipOwnerId") not in ("", "amazon")
    }
    if not elastic:
        return []
    try:
        found = _describe(account, Filters=[query.exactly("public-ip", *sorted(elastic))])
    except AwsError as error:
        if to_release or not error.denied:
            raise
        log.warning("The elastic IPs of %s cannot be told apart: %s", instance.id, error)
        return [Address("", public_ip) for public_ip in sorted(elastic)]
    return [address for address in found if address.public_ip in elastic]


def release(account: Account, allocation_id: str) -> None:
    def once() -> None:
        try:
            query.call(account, "ReleaseAddress", AllocationId=allocation_id)
        except AwsError as error:
            if error.not_found and error.uncertain:  # An attempt whose reply was lost did it.
                return
            if error.code == "InvalidIPAddress.InUse":
                _disassociate(account, allocation_id)
            raise

    waiting.ride_out(
        once,
        waiting.Pace(60),
        lambda error: error.not_found or error.code == "InvalidIPAddress.InUse",
    )


def _disassociate(account: Account, allocation_id: str) -> None:
    for address in _describe(account, AllocationIds=[allocation_id]):
        if address.allocation_id == allocation_id and address.association_id:
            query.call(account, "DisassociateAddress", AssociationId=address.association_id)
