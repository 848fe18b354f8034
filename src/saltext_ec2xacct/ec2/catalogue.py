"""What a region offers."""

from xml.etree.ElementTree import Element

from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.identity.account import Account

#: Stock's headings, by the start of the type's name. The longest match wins.
_FAMILIES = {
    "c": "Compute Optimized",
    "cc": "Cluster Compute",
    "cg": "Cluster CPU",
    "d": "Dense Storage",
    "g": "GPU",
    "h": "High Storage",
    "hpc": "Cluster Compute",
    "i": "High I/O",
    "p": "GPU Compute",
    **dict.fromkeys(("a", "m", "t"), "General Purpose"),
    **dict.fromkeys(("r", "u", "x", "z"), "High Memory"),
    **dict.fromkeys(("dl", "f", "inf", "trn", "vt"), "Accelerated Computing"),
}


def locations(account: Account) -> dict[str, dict[str, str]]:
    return {
        item["regionName"]: {"name": item["regionName"], "endpoint": item["regionEndpoint"]}
        for item in query.describe(account, "DescribeRegions", "regionInfo")
    }


def images(account: Account, owners: list[str]) -> dict[str, query.Item]:
    """List the images of these owners. Salt's ``all`` is sent to EC2 as no filter on owners."""
    owners = [] if "all" in owners else owners
    found = query.describe(account, "DescribeImages", "imagesSet", Owners=owners, MaxResults=1000)
    return {item["imageId"]: item for item in found}


def sizes(account: Account) -> dict[str, dict[str, dict[str, str]]]:
    result: dict[str, dict[str, dict[str, str]]] = {}
    for item in query.paged(account, "DescribeInstanceTypes", "instanceTypeSet", MaxResults=100):
        size = _size(item)
        prefix = max(filter(size["id"].startswith, _FAMILIES), key=len, default="")
        result.setdefault(_FAMILIES.get(prefix, "Other"), {})[size["id"]] = size
    return result


def _size(item: Element) -> dict[str, str]:
    disk = query.text(item, "instanceStorageInfo/totalSizeInGB")
    memory = int(query.text(item, "memoryInfo/sizeInMiB") or 0)
    return {
        "id": query.text(item, "instanceType"),
        "cores": query.text(item, "vCpuInfo/defaultVCpus"),
        "disk": f"{disk} GB" if disk else "EBS",
        "ram": f"{memory} MiB" if memory < 1024 else f"{memory / 1024:g} GiB",
    }
