"""Systems Manager associations, which moto lacks."""

import time

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World


def answer(request: Request, world: World) -> Reply | None:
    if request.action not in ("CreateAssociation", "DescribeAssociation"):
        return None
    instance_id, name = request.params.get("InstanceId", ""), request.params.get("Name", "")
    instance = backend.store("ec2", request.account, request.region).get_instance_by_id(instance_id)
    if instance is None or instance.state == "terminated":
        raise Refusal("InvalidInstanceId", f"{instance_id} is not a managed instance.")
    held = world.places[request.account, request.region].associations
    if request.action == "CreateAssociation":
        if (instance_id, name) in held:
            raise Refusal("AssociationAlreadyExists", "The association already exists.")
        held[instance_id, name] = {
            "AssociationId": wire.request_id(),
            "Date": time.time(),
            "InstanceId": instance_id,
            "Name": name,
        }
    elif (instance_id, name) not in held:
        raise Refusal("AssociationDoesNotExist", "The association does not exist.")
    return Reply.of_json({"AssociationDescription": held[instance_id, name]})
