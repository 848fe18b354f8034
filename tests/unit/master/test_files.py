"""What root writes belongs to the master's user, who cannot steer root by a link."""

import os
import pwd

import pytest

from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.locks import Locks

NOBODY = pwd.getpwnam("nobody").pw_uid


def lock(path):
    with Locks(path, 1).holding("anything", 1):
        pass


WRITES = pytest.mark.parametrize(
    "write",
    [lambda path: files.replace(path, b"x", durable=True), files.make_folder, lock],
    ids=["replace", "make_folder", "lock"],
)


@pytest.fixture
def theirs(tmp_path):
    """A folder of the master's user, beside root's own."""
    if os.geteuid() != 0:
        pytest.skip("Only root can give a file away.")
    for name in ("theirs", "roots"):
        (tmp_path / name).mkdir()
    os.chown(tmp_path / "theirs", NOBODY, -1)
    files.belong_to("nobody")
    yield tmp_path / "theirs"
    files.belong_to(None)


@WRITES
def test_root_gives_away_what_it_makes_and_nothing_else(theirs, tmp_path, write):
    write(tmp_path / "roots/a/b/c")
    assert [path.stat().st_uid for path in (tmp_path / "roots").rglob("*")] == [NOBODY] * 3
    assert (tmp_path / "roots").stat().st_uid == 0


@WRITES
def test_the_users_link_does_not_lead_root_into_roots_folder(theirs, tmp_path, write):
    (theirs / "link").symlink_to(tmp_path / "roots")
    with pytest.raises(PermissionError, match="link to a folder that nobody does not own"):
        write(theirs / "link/a/b")
    assert not list((tmp_path / "roots").iterdir())


@WRITES
def test_a_folder_that_was_moved_to_another_disk_is_followed(theirs, tmp_path, write):
    (tmp_path / "roots_link").symlink_to(tmp_path / "roots")
    (theirs / "link").symlink_to(theirs)
    write(tmp_path / "roots_link/a")
    write(theirs / "link/a")
    assert (tmp_path / "roots/a").stat().st_uid == (theirs / "a").stat().st_uid == NOBODY


def test_a_link_to_roots_file_neither_changes_it_nor_gives_it_away(theirs, tmp_path):
    secret = tmp_path / "roots/secret"
    secret.write_text("root's")
    (theirs / "soft").symlink_to(secret)
    (theirs / "folder").symlink_to(secret.parent)
    os.link(secret, theirs / "hard")
    with pytest.raises(OSError, match="soft"):
        lock(theirs / "soft")
    with pytest.raises(PermissionError):
        files.remove(theirs / "folder/secret")
    lock(theirs / "hard")
    files.replace(theirs / "soft", b"x")
    assert (secret.read_text(), secret.stat().st_uid) == ("root's", 0)


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError, match=str(tmp_path / "taken")):
        files.replace(tmp_path / "taken", b"x")
    assert os.listdir(tmp_path) == ["taken"]


def test_removing_what_is_missing_makes_nothing(tmp_path):
    files.remove(tmp_path / "a/b")
    assert not os.listdir(tmp_path)


def test_a_lock_is_on_the_file_that_is_there_now(tmp_path):
    path = tmp_path / "locks"
    lock(path)
    path.unlink()
    path.touch()
    with Locks(path, 1).holding("anything", 1), open("/proc/locks") as held:
        assert f":{path.stat().st_ino} " in held.read()
