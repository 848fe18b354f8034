"""The two ways to hear from a host's script, each through the role and for one instance id."""

import logging

from saltext_ec2xacct.deploy import report
from saltext_ec2xacct.deploy.report import Report
from saltext_ec2xacct.ec2 import console
from saltext_ec2xacct.ec2 import ssm
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.identity.account import Account

log = logging.getLogger(__name__)

LOG = "/var/log/ec2xacct-deploy.log"

_SLOW = (
    f"Its script is still running: see {LOG} there. Check that the subnet has a route to "
    "bootstrap_url and to Salt's packages, or raise deploy_timeout."
)


class Console:
    """Reads the reports of a script that came in the user data."""

    def __init__(self, account: Account, instance_id: str, marker: str) -> None:
        self._account, self._instance_id, self._marker = account, instance_id, marker
        self._printed = ""
        self._latest: Report | None = None

    def poll(self) -> Report | None:
        """Return the latest report, if there has been one."""
        # GetConsoleOutput may not know a new instance that DescribeInstances lists already.
        self._printed = waiting.ride_out(lambda: console.text(self._account, self._instance_id))
        # EC2 keeps only the end of a console, so a report can scroll out of sight.
        self._latest = report.latest(self._printed, self._marker) or self._latest
        return self._latest

    def abandon(self) -> None:
        """Do nothing, since user data cannot be called back."""

    def likely_causes(self) -> str:
        """Say why no outcome may have come."""
        if self._latest:
            return _SLOW
        if not self._printed.strip():
            return (
                "Its console is empty. A type that is not built on Nitro can take 20 minutes to "
                "show it: use deploy_method: ssm, or raise deploy_timeout."
            )
        return (
            "Its console has no word from the script. Check that the image is Linux with "
            "cloud-init, and that your own userdata, which runs first, ends and does not reboot. "
            "A type that is not built on Nitro shows its console late: use deploy_method: ssm."
        )


class Command:
    """Sends the script by Run Command once the agent has registered, and reads its output."""

    def __init__(
        self, account: Account, instance_id: str, marker: str, command: str, timeout: float
    ) -> None:
        self._account, self._instance_id, self._marker = account, instance_id, marker
        self._command, self._timeout = command, timeout
        self._command_id: str | None = None
        self._status = "Pending"

    def poll(self) -> Report | None:
        """Return the report, once the command has ended."""
        account, instance_id = self._account, self._instance_id
        if not self._command_id:
            self._command_id = ssm.send_command(account, instance_id, self._command, self._timeout)
        if not self._command_id:
            return None
        invocation = ssm.invocation(account, instance_id, self._command_id)
        if invocation is None:
            return None
        self._status = invocation.status
        if not invocation.ended:
            return None
        found = report.latest(invocation.stdout, self._marker)
        if found is None or found.state == "started":
            errors = " ".join(map(report.printable, invocation.stderr.splitlines()[-5:]))
            raise Failure(
                f"Command {self._command_id} ended as {invocation.status} on {instance_id}, with "
                f"no outcome from the script. {errors or f'See {LOG} and the SSM agent there.'}"
            )
        return found

    def abandon(self) -> None:
        """Cancel the command, unless it has started: half an install is worse than a whole one."""
        if self._command_id and self._status in ("Pending", "Delayed"):
            try:
                ssm.cancel_command(self._account, self._instance_id, self._command_id)
            except Failure as error:
                log.warning(
                    "Command %s can still start on %s, until deploy_timeout has passed. %s",
                    *(self._command_id, self._instance_id, error),
                )

    def likely_causes(self) -> str:
        """Say why no outcome may have come."""
        if not self._command_id:
            return (
                "Its SSM agent has not registered. Check that the image has the agent, that the "
                "role in iam_profile has AmazonSSMManagedInstanceCore, and that the subnet "
                "reaches SSM, by NAT or by the VPC endpoints ssm, ssmmessages and ec2messages."
            )
        if self._status.replace(" ", "") == "InProgress":
            return _SLOW
        return (
            f"Command {self._command_id} was still {self._status}. Check that the SSM agent is "
            "running, and that the subnet reaches ssmmessages and ec2messages."
        )
