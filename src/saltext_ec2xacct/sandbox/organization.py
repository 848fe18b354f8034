"""AWS Organizations, where moto differs."""

from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World


def answer(request: Request, world: World) -> Reply | None:
    """None leaves the request to moto."""
    return None
