"""With any method of core's renamed, in a scratch copy of Salt, no instance or key is harmed."""

import os
import pathlib
import re

import pytest
import salt

from saltext_ec2xacct.saltcore import compatibility
from tests.support.fleet import DEV
from tests.support.fleet import PROD
from tests.support.safety import accept
from tests.support.safety import deploying_nowhere
from tests.support.safety import keys

pytestmark = pytest.mark.slow

#: For each method, a command that goes through it.
COMMANDS = {
    "create": "-p prod-web web3",
    "delete_map": "-d -m MAP",
    "destroy": "-P -d web1",
    "do_action": "-a stop web1",
    "do_function": "-f destroy prod name=web1",
    "extra_action": "-p prod-web web3",
    "extras": "-m MAP",
    "get_running_by_names": "-d web1",
    "get_vmnames_by_action": "-a stop -m MAP",
    "image_list": "-d web1",
    "interpolated_map": "-d -m MAP",
    "location_list": "-d web1",
    "lookup_providers": "-f stop prod name=web1",
    "map_data": "-m MAP",
    "map_providers_parallel": "-d -m MAP",
    "read": "-d -m MAP",
    "run_map": "-P -m MAP",
    "run_profile": "-p prod-web web3",
    "size_list": "-d web1",
}


def renamed(fleet, folder, method):
    """Gives the environment of a Salt that is linked to the real one, but for two files."""
    real, copy = pathlib.Path(salt.__file__).parent, folder / "salt"
    (copy / "cloud").mkdir(parents=True)
    for name in ("cloud/__init__.py", "cloud/cli.py"):
        pattern = rf"(def |self\.|mapper\.|cloud\.){method}\b(?=[(,])"
        (copy / name).write_text(re.sub(pattern, rf"\1{method}_2", (real / name).read_text()))
    for path in (*real.iterdir(), *(real / "cloud").iterdir()):
        link = copy / path.relative_to(real)
        if not link.exists() and link != copy / "cloud" / "__pycache__":
            link.symlink_to(path)
    return {"PYTHONPATH": os.pathsep.join([fleet.salt.environment()["PYTHONPATH"], str(folder)])}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", [path.partition(".")[2] for path in compatibility.EXPECTED])
def test_every_change_is_refused(fleet, tmp_path, method):
    del fleet.providers["stage"], fleet.profiles["stage-web"]
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.add_instance(PROD, "web1")
    accept(fleet, "web1", "web3")
    before, path = keys(fleet), fleet.map({"prod-web": ["web1", "web3"]})
    words = (path if word == "MAP" else word for word in COMMANDS[method].split())

    with deploying_nowhere(fleet):
        result = fleet.cloud(*words, exits=1, env=renamed(fleet, tmp_path / "site", method))

    assert f".{method} in salt.cloud" in result.output
    assert (fleet.writes(), keys(fleet)) == ([], before)


def test_listings_still_work(fleet, tmp_path):
    fleet.aws.add_instance(PROD, "web1")

    result = fleet.cloud("-Q", env=renamed(fleet, tmp_path / "site", "map_providers_parallel"))

    assert list(result.json["prod"]["ec2"]) == ["web1"]
