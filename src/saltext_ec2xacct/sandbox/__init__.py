"""A many-account AWS on loopback, and a scratch Salt configuration that talks to it.

The names exported here, the pytest fixtures and the command are public. The modules are not.
"""

from saltext_ec2xacct.sandbox.aws import AwsSandbox
from saltext_ec2xacct.sandbox.salt import SaltSandbox

__all__ = ["AwsSandbox", "SaltSandbox"]
