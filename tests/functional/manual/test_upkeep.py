"""The page on the days after a launch shows what its commands really print."""

import pathlib
import re
import shlex

from tests.support import upkeep
from tests.support.fleet import STAGE
from tests.support.targeting import deployed

PAGE = pathlib.Path(__file__).parents[3] / "docs" / "upkeep.md"


def without_ids(text):
    return re.sub(r"\b(i|vol)-[0-9a-f]+", r"\1-", text).strip()


def test_each_command_prints_what_the_page_shows(fleet):
    fleet.profile("prod-web", volumes=[{"device": "/dev/sdf", "size": 100}])
    fleet.profile("prod-web", del_root_vol_on_destroy=True)
    upkeep.end(fleet, upkeep.create(fleet, "web2"))
    for name, state in (("app1", "running"), ("app2", "stopped")):
        deployed(fleet, "dev", name, state=state, tags={"env": "dev"})
    fleet.aws.add_instance(STAGE, "db1", tags={"env": "dev"})
    (fleet.salt.pki_dir / "minions_pre" / "db1").write_text("a key")
    blocks = "".join(re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL))
    examples = re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]

    for command, _, shown in (example.partition("\n") for example in examples):
        result = fleet.salt.run(*shlex.split(command))
        assert (result.returncode, without_ids(result.stdout)) == (0, without_ids(shown))

    assert fleet.salt.accepted_keys() == ["app1", "app2"]
    assert {instance.state for instance in fleet.aws.instances()} == {"stopped"}
