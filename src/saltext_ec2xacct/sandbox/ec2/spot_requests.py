"""RequestSpotInstances, the older way to a spot instance, which the stock driver takes."""

import dataclasses

from saltext_ec2xacct.sandbox.ec2 import launch
from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import document

_INNER = "LaunchSpecification."


def request(job: Job) -> bytes:
    params = {k.removeprefix(_INNER): v for k, v in job.params.items() if k.startswith(_INNER)}
    kind = job.params.get("Type", "one-time")
    market = {
        "MarketType": "spot",
        "SpotOptions.SpotInstanceType": kind,
        "SpotOptions.InstanceInterruptionBehavior": "stop" if kind == "persistent" else "terminate",
        "SpotOptions.MaxPrice": job.params.get("SpotPrice", ""),
    }
    params |= {f"InstanceMarketOptions.{key}": value for key, value in market.items() if value}
    launch.launch(dataclasses.replace(job, action="RunInstances", params=params))
    newest = {"spotInstanceRequestId": list(job.place.spot_requests)[-1], "state": "open"}
    return document({"spotInstanceRequestSet": [newest]})
