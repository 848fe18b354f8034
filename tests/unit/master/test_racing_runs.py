"""Two commands on one master that create and deploy the same name."""

import threading

import pytest

from tests.support.fleet import PROD
from tests.support.safety import deploy_with
from tests.support.safety import keys
from tests.support.sshd import wait_until


@pytest.mark.slow
def test_two_racing_runs_make_one_instance_whose_key_is_the_accepted_one(fleet, sshd):
    delivered = sshd.folder / "delivered"
    deploy_with(fleet, sshd.profile(f'cat "$(dirname "$0")/minion.pub" >> {delivered}\n'))
    launching, go_on = threading.Event(), threading.Event()
    # EC2 hides the first run's instance from the second, as it may.
    fleet.aws.habits.unknown_for = 1000
    fleet.aws.after("RunInstances", lambda: (launching.set(), go_on.wait(120)))
    log = fleet.salt.root / "second.log"

    first = fleet.salt.start("salt-cloud", "-y", "-p", "prod-web", "web1")
    assert launching.wait(120)
    second = fleet.salt.start("salt-cloud", "-y", f"--log-file={log}", "-p", "dev-web", "web1")
    wait_until(lambda: log.exists() and "Waiting for another" in log.read_text(), "the second run")
    fleet.aws.habits.unknown_for = 0
    go_on.set()

    won, lost = fleet.salt.wait(first), fleet.salt.wait(second)
    assert won.returncode == 0, won.output
    assert "already exists" in lost.output
    assert fleet.live() == [(PROD, "web1")]
    assert keys(fleet)["web1"].strip() == delivered.read_text().strip()
