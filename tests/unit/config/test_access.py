"""What this user may not read is never taken for missing."""

import contextlib
import os
import pathlib
import pwd
import tempfile

import pytest

from saltext_ec2xacct.config.sources import Sources
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.master import caches


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as name:  # Only its owner may enter tmp_path.
        folder = pathlib.Path(name).resolve()
        folder.chmod(0o755)
        for file in ("cloud.providers.d/a.conf", "cloud.profiles.d/a.conf", "master.d/a.conf"):
            (folder / "etc" / file).parent.mkdir(parents=True)
            (folder / "etc" / file).touch()
        (folder / "home/team").mkdir(parents=True)
        (folder / "etc/master").touch()
        (folder / "etc/cloud").write_text(f"include: {folder}/home/*/*.conf")
        yield folder


@contextlib.contextmanager
def closed(path):
    """Close a path to this process. Root, whom no mode stops, becomes another user meanwhile."""
    user = os.geteuid()
    path.chmod(0)
    os.seteuid(user or pwd.getpwnam("nobody").pw_uid)
    try:
        yield
    finally:
        os.seteuid(user)
        path.chmod(0o755)


@pytest.mark.parametrize(
    "name", ["cloud", "cloud.providers.d", "cloud.profiles.d/a.conf", "master", "master.d"]
)
def test_the_error_has_the_command_that_grants_access(root, name):
    Sources(str(root / "etc/cloud")).require_safe()
    with closed(root / "etc" / name), pytest.raises(ConfigError) as error:
        Sources(str(root / "etc/cloud")).require_safe()
    assert str(error.value).endswith(f"sudo chmod -R g+rX {root / 'etc' / name}")


@pytest.mark.parametrize("name", ["home", "home/team"])
def test_no_command_opens_a_folder_that_is_not_salts(root, name):
    with closed(root / name), pytest.raises(ConfigError, match=f"read {root / name}, or") as error:
        Sources(str(root / "etc/cloud")).require_safe()
    assert "sudo" not in str(error.value)


def test_a_cache_that_is_closed_gets_its_command(root):
    assert caches.complaint(root / "home/cache") is None
    with closed(root / "home"):
        assert f"sudo mkdir -p {root}/home/cache && " in caches.complaint(root / "home/cache")
