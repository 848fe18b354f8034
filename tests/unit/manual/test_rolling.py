"""Follows docs/rolling.md: its own files and commands, and the output that it shows."""

import pathlib
import re
import shlex

import pytest

from saltext_ec2xacct.onboarding import permissions
from saltext_ec2xacct.output import ec2xacct as outputter
from tests.support import applying
from tests.support.fleet import PROD
from tests.support.replacing import Minions
from tests.support.replacing import belongings
from tests.support.replacing import live

PAGE = pathlib.Path(__file__).parents[3] / "docs" / "rolling.md"


def general(output):
    """Leave out the ids and the addresses, which differ in each run and so move the line breaks."""
    return re.sub(r"\b(i|vol|ami)-[0-9a-f]+|\b[0-9]+(\.[0-9]+){3}", "ID", output).split()


@pytest.mark.slow
def test_the_page_shows_what_its_commands_print(fleet, ec2, monkeypatch):
    salt, minions = fleet.salt, Minions(fleet, monkeypatch)
    minions.results = {"cmd.retcode": 0, "cmd.run": "ok"}
    fleet.provider("prod", deploy=True, minion={"master": "127.0.0.1"})
    for name in ("shop-1.0", "shop-2.0"):
        fleet.aws.add_image(name, PROD)
    text = PAGE.read_text().replace("/etc/salt", str(salt.config_dir))
    (profiles, content), hosts = re.findall(r":caption: (\S+)\n\n(.*?)```", text, re.DOTALL)
    salt.write(profiles, content.replace("shop-2.0", "shop-1.0"))
    applying.apply(fleet, map=str(salt.write(*hosts)))
    data = belongings(live(fleet, "db1"))["/dev/sdf"]
    salt.write(profiles, content)
    allowed = permissions.BASE | permissions.COMMANDS["replace"] | {"ec2:GetConsoleOutput"}
    fleet.provider("prod", role_arn=fleet.aws.add_role(PROD, "narrow", allow=allowed))
    sessions = re.findall(r"```console\n\$ (.*?)\n(.*?)```", text, re.DOTALL)
    assert len(sessions) == 2

    for command, shown in sessions:
        _, function, *words = shlex.split(command)
        run = getattr(applying, function.removeprefix("ec2xacct."))
        report = run(fleet, **dict(word.split("=") for word in words))

        assert general(outputter.output(report)) == general(shown)
    assert belongings(live(fleet, "db1"))["/dev/sdf"] == data
    assert [call[1:] for call in minions.ran[:4]] == [
        ("service.stop", "postgresql"),
        ("state.apply",),
        ("cmd.retcode", "pg_isready"),
        ("state.apply", "shop.leave_balancer"),
    ]
