"""Detailed monitoring, which moto cannot switch."""

from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.ec2.job import document


def switch(job: Job) -> bytes:
    on = job.action == "MonitorInstances"
    changes = []
    for instance in map(job.instance, job.members("InstanceId")):
        instance.monitoring_state = "enabled" if on else "disabled"
        state = "pending" if on else "disabling"
        changes.append({"instanceId": instance.id, "monitoring": {"state": state}})
    return document({"instancesSet": changes})
