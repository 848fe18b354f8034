"""A launch as the ``requesting`` event shows it."""

import re

from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2 import model
from saltext_ec2xacct.ec2 import query


def as_stock_shows(params: query.Params, host: HostConfig) -> dict[str, object]:
    """Give the launch as flat Query parameters, with stock's numbering and spot's old names."""
    hidden = {"UserData": redact.HIDDEN} if "UserData" in params else {}
    shown = {
        re.sub(r"\.([0-9]+)", lambda number: f".{int(number[1]) - 1}", key): value
        for key, value in model.as_query("RunInstances", params | hidden).items()
        if key != "Version"
    }
    if isinstance(host.layered.get("securitygroup"), str) and "SecurityGroup.0" in shown:
        shown["SecurityGroup.1"] = shown.pop("SecurityGroup.0")
    if "EbsOptimized" in params:
        shown["EbsOptimized"] = params["EbsOptimized"]
    if spot := params.get("InstanceMarketOptions", {}).get("SpotOptions"):
        own = ("Action", "ClientToken", "InstanceMarketOptions", "MaxCount", "MinCount", "TagSpec")
        shown |= {f"LaunchSpecification.{k}": v for k, v in shown.items() if not k.startswith(own)}
        shown |= {"InstanceCount": str(params["MaxCount"]), "Type": spot.get("SpotInstanceType")}
        shown["SpotPrice"] = (host.layered.get("spot_config") or {}).get("spot_price")
    return shown
