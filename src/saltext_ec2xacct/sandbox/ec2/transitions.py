"""The states that a resource passes through, such as ``stopping`` and ``attaching``.

They are counted in calls and not in seconds, so that a test need not sleep. A caller can wait
only by reading or by trying again, so a read or a refusal is what brings a state nearer its end.
"""

from collections.abc import Callable

from saltext_ec2xacct.sandbox.ec2.job import Job
from saltext_ec2xacct.sandbox.world import Transition


def begin(
    job: Job, resource_id: str, state: str, finish: Callable[[], object] = lambda: None
) -> None:
    """Put a resource in a passing state. ``finish`` is called when the state ends."""
    calls = 0 if job.admin else job.world.habits.transition_calls
    if calls > 0:
        job.place.transitions[resource_id, state] = Transition(calls, finish)
    else:
        finish()


def advance(job: Job) -> None:
    """Count one call against each state in the call's account and region."""
    for key, transition in list(job.place.transitions.items()):
        transition.calls_left -= 1
        if transition.calls_left <= 0:
            _end(job, key)


def settle(job: Job, resource_id: str | None = None) -> None:
    """End the states of one resource now, or else those of the whole account and region."""
    for key in list(job.place.transitions):
        if resource_id in (None, key[0]):
            _end(job, key)


def _end(job: Job, key: tuple[str, str]) -> None:
    job.place.transitions.pop(key).finish()
    # An instance's XML also shows the state of its volumes.
    if key[0].startswith("i-"):
        job.place.rendered.pop(key[0], None)
    else:
        job.place.rendered.clear()
