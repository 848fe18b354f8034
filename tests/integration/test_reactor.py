"""The cloud runner on a real master: Salt's own where it has one, and otherwise ours."""

import pathlib
import threading

import pytest
import salt.utils.event

from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.sshd import wait_until

REACTION = """
launch:
  runner.cloud.profile:
    - args:
      - prof: {{ data['profile'] }}
      - instances: [{{ data['name'] }}]
"""
ORCHESTRATION = """
launch:
  salt.runner:
    - name: cloud.profile
    - prof: stage-web
    - instances: [orchestrated]
"""


@pytest.mark.slow
def test_a_reactor_and_an_orchestration_each_create_in_the_right_account(
    fleet, new_master, tmp_path
):
    (tmp_path / "launch.sls").write_text(REACTION)
    master = new_master(reactor=[{"shop/launch": [str(tmp_path / "launch.sls")]}])
    pathlib.Path(master.config["file_roots"]["base"][0], "grow.sls").write_text(ORCHESTRATION)
    for profile in list(fleet.profiles):
        fleet.profile(profile, deploy=False)
    options = master.config.copy()

    with (
        master.started(),
        salt.utils.event.get_master_event(options, options["sock_dir"], listen=True) as bus,
    ):
        orchestrated = master.run_cli.run("state.orchestrate", "grow")
        assert fleet.live() == [(STAGE, "orchestrated")], orchestrated

        # The reactor's threads share the driver's globals, so the two creates must overlap.
        first_launched, second_launched = threading.Event(), threading.Event()
        fleet.aws.after("RunInstances", lambda: (first_launched.set(), second_launched.wait(120)))
        bus.fire_event({"profile": "dev-web", "name": "one"}, "shop/launch")
        assert first_launched.wait(120)
        fleet.aws.after("RunInstances", second_launched.set)
        bus.fire_event({"profile": "prod-web", "name": "two"}, "shop/launch")
        created = {}

        def all_created():
            while event := bus.get_event(wait=1, tag="salt/cloud/", full=True):
                if event["tag"].endswith("/created"):
                    created[event["data"]["name"]] = event["data"]["account_id"]
            return len(created) == 3

        wait_until(all_created, "the created events")

    assert created == {"orchestrated": STAGE, "one": DEV, "two": PROD}
    assert fleet.live() == [(DEV, "one"), (STAGE, "orchestrated"), (PROD, "two")]
