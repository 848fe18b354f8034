"""One real master, and a real minion for each way of making one without SSH."""

import pathlib
import re

import pytest
import salt.utils.event

from tests.support import guest as confinement
from tests.support.deploying import boot_member
from tests.support.fleet import PROD
from tests.support.launching import only_prod
from tests.support.sshd import wait_until

MANUAL = pathlib.Path(__file__).parents[2] / "docs" / "deploy.md"
ON_CREATED = """
greet:
  local.file.touch:
    - tgt: {{ data['name'] }}
    - args:
      - name: /run/greeted
"""


@pytest.mark.slow
def test_user_data_run_command_and_enrolment_each_give_a_minion(fleet, new_master, tmp_path):
    ec2 = only_prod(fleet)
    (tmp_path / "created.sls").write_text(ON_CREATED)
    reaction = re.search(r"/srv/reactor/enroll.sls\n\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "enroll.sls").write_text(reaction[1])
    master = new_master(
        reactor=[
            {"salt/auth": [str(tmp_path / "enroll.sls")]},
            {"salt/cloud/*/created": [str(tmp_path / "created.sls")]},
        ]
    )
    cloud_file = pathlib.Path(master.config_dir, "cloud")
    cloud_file.write_text(cloud_file.read_text() + "\nstart_action: file.touch /run/started\n")
    minion = {"master": "127.0.0.1", "master_port": master.config["ret_port"]}
    minion |= {"enable_fqdns_grains": False, "acceptance_wait_time": 2}
    usual = {"provider": "prod", "deploy": True, "minion": minion, "keysize": 2048}
    usual |= {"bootstrap_url": confinement.INSTALLER_URL, "deploy_timeout": 240}
    fleet.profile("prod-web", **usual, deploy_method="userdata", userdata="#!/bin/sh\n>/run/own")
    fleet.profile("prod-db", **usual, deploy_method="ssm")
    fleet.profile("workers", **usual, auto_enroll=True, grains={"role": "it's $(mine)"})
    path = str(fleet.map({"prod-web": [{"web1": {"requires": ["db1"]}}], "prod-db": ["db1"]}))
    accepted = pathlib.Path(master.config["pki_dir"], "minions")
    options = master.config.copy()

    with (
        confinement.confined(tmp_path / "guests", real_minion=True) as guest,
        master.started(),
        salt.utils.event.get_master_event(options, options["sock_dir"], listen=True) as bus,
    ):
        # Or the test factory would accept every key that knocks.
        master.event_listener.unregister_auth_event_handler(master.id)
        fleet.aws.habits.guest = guest
        printed = master.run_cli.run("ec2xacct.userdata", "profile=workers").data
        member = boot_member(ec2, fleet.aws.image, printed)

        made = master.cloud_cli.run("-y", "-m", path)
        assert made.returncode == 0, made
        fired = []

        def all_started():
            while event := bus.get_event(wait=0.5, full=True):
                fired.append(event["tag"])
            return f"salt/minion/workers-{member}/start" in fired

        wait_until(all_started, "the enrolled minion")
        answers = master.cli.run("test.ping", minion_tgt="*").data
        assert answers == {"db1": True, "web1": True, f"workers-{member}": True}
        assert f"salt/cloud/workers-{member}/enrolled" in fired
        assert fired.index("salt/cloud/db1/created") < fired.index("salt/cloud/web1/creating")
        machines = {one.name: guest.machines[one.id] for one in fleet.aws.instances()}
        for name in ("db1", "web1"):
            assert machines[name].path("/run/started").exists()
            wait_until(machines[name].path("/run/greeted").exists, "the reactor on created")
        assert machines["web1"].path("/run/own").exists()

        ended = master.cloud_cli.run("-y", "-d", "web1", "db1", member)
        assert ended.returncode == 0, ended

    assert fleet.live() == []
    assert list(accepted.iterdir()) == []
    assert fleet.accounts_called() == {PROD}
