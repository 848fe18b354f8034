"""Systems Manager's associations, which moto lacks, and AWS's own parameters for images."""

import time

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox import run_command
from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.ec2 import images
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World


def answer(request: Request, world: World) -> Reply | None:
    handler = _HANDLERS.get(request.action)
    return handler(request, world) if handler else None


def _get_parameter(request: Request, world: World) -> Reply | None:
    name = request.params.get("Name", "")
    image_id = images.public_parameter(world, name)
    parameter = {"Name": name, "Type": "String", "Value": image_id}
    return Reply.of_json({"Parameter": parameter}) if image_id else None


def _create_association(request: Request, world: World) -> Reply:
    """Associate one instance. Every document is of schema 2.0 or later."""
    name, targets = request.params.get("Name", ""), request.params.get("Targets")
    if "InstanceId" in request.params or not targets:
        raise Refusal("InvalidDocument", "A document of this schema version needs Targets.")
    instance_id = targets[0]["Values"][0]
    instance = backend.store("ec2", request.account, request.region).get_instance_by_id(instance_id)
    if instance is None or instance.state == "terminated":
        raise Refusal("InvalidInstanceId", f"{instance_id} is not a managed instance.")
    associations = world.places[request.account, request.region].associations
    if (instance_id, name) in associations:
        raise Refusal("AssociationAlreadyExists", "The association already exists.")
    associations[instance_id, name] = {
        "AssociationId": wire.request_id(),
        "Date": time.time(),
        "Name": name,
        "Targets": targets,
    }
    return Reply.of_json({"AssociationDescription": associations[instance_id, name]})


def _describe_association(request: Request, world: World) -> Reply:
    for association in world.places[request.account, request.region].associations.values():
        if association["AssociationId"] == request.params.get("AssociationId"):
            return Reply.of_json({"AssociationDescription": association})
    raise Refusal("AssociationDoesNotExist", "The association does not exist.")


def _list_associations(request: Request, world: World) -> Reply:
    filters = request.params.get("AssociationFilterList", ())
    found = [
        association
        for association in world.places[request.account, request.region].associations.values()
        if all(association.get(wanted["key"]) == wanted["value"] for wanted in filters)
    ]
    return Reply.of_json({"Associations": found})


_HANDLERS = {
    "GetCommandInvocation": run_command.invocation,
    "SendCommand": run_command.send,
    "CancelCommand": run_command.cancel,
    "CreateAssociation": _create_association,
    "DescribeAssociation": _describe_association,
    "GetParameter": _get_parameter,
    "ListAssociations": _list_associations,
}
