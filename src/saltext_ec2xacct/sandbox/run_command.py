"""Systems Manager's Run Command, carried out by the sandbox's guest."""

import json
from concurrent.futures import Future

from saltext_ec2xacct.sandbox import backend
from saltext_ec2xacct.sandbox import wire
from saltext_ec2xacct.sandbox.guests import Outcome
from saltext_ec2xacct.sandbox.wire import Refusal
from saltext_ec2xacct.sandbox.wire import Reply
from saltext_ec2xacct.sandbox.wire import Request
from saltext_ec2xacct.sandbox.world import World

_DOCUMENT = "AWS-RunShellScript"
_MOST_PARAMETERS = 97 * 1024
_MOST_STDOUT, _MOST_STDERR = 24000, 8000


class _Undelivered(Future[Outcome]):
    """A command that has not reached its agent, and so can still be cancelled."""


def send(request: Request, world: World) -> Reply:
    """Answer SendCommand."""
    if request.params.get("DocumentName") != _DOCUMENT:
        raise Refusal("InvalidDocument", f"The sandbox has only the document {_DOCUMENT}.")
    parameters = request.params.get("Parameters", {})
    if len(json.dumps(parameters)) > _MOST_PARAMETERS:
        raise Refusal("MaxDocumentSizeExceeded", "The parameters and document are too large.")
    command = "\n".join(parameters.get("commands", ()))
    if not command or "{{" in command:  # SSM would look for a parameter of that name.
        raise Refusal("InvalidParameters", "commands is empty, or names an unknown parameter.")
    guest, instance_ids = world.habits.guest, request.params.get("InstanceIds", [])
    store = backend.store("ec2", request.account, request.region)
    instances = [store.get_instance_by_id(instance_id) for instance_id in instance_ids]
    if not guest or any(
        not instance or instance.state not in ("pending", "running") for instance in instances
    ):
        raise Refusal("InvalidInstanceId", "Instances not in a valid state for account")
    if any(instance.platform == "windows" for instance in instances):
        raise Refusal("UnsupportedPlatformType", f"{_DOCUMENT} does not run on Windows.")
    command_id = wire.request_id()
    commands = world.places[request.account, request.region].commands
    for instance_id in instance_ids:
        commands[command_id, instance_id] = (
            _Undelivered() if world.habits.agent_offline else guest.run(instance_id, command)
        )
    return Reply.of_json({"Command": {"CommandId": command_id, "Status": "Pending"}})


def cancel(request: Request, world: World) -> Reply:
    """Answer CancelCommand. AWS does not promise to stop a command that has started."""
    commands = world.places[request.account, request.region].commands
    found = [one for ids, one in commands.items() if ids[0] == request.params.get("CommandId")]
    if not found:
        raise Refusal("InvalidCommandId", "")
    for command in found:
        if isinstance(command, _Undelivered):
            command.cancel()
    return Reply.of_json({})


def invocation(request: Request, world: World) -> Reply:
    """Answer GetCommandInvocation. There is no output until the command has ended."""
    ids = {key: request.params.get(key, "") for key in ("CommandId", "InstanceId")}
    commands = world.places[request.account, request.region].commands
    running = commands.get((ids["CommandId"], ids["InstanceId"]))
    if running is None:
        raise Refusal("InvocationDoesNotExist", "")
    if isinstance(running, _Undelivered):
        code, stdout, stderr = -1, "", ""
        status = "Cancelled" if running.cancelled() else "Delayed"
    else:
        code, stdout, stderr = running.result() if running.done() else (-1, "", "")
        status = {-1: "InProgress", 0: "Success"}.get(code, "Failed")
    return Reply.of_json(
        {
            **ids,
            "Status": status,
            "StatusDetails": status,
            "ResponseCode": code,
            "StandardOutputContent": stdout[:_MOST_STDOUT],
            "StandardErrorContent": stderr[:_MOST_STDERR],
        }
    )
