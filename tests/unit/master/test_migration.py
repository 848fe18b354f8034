"""The launch records of earlier releases are copied into the store.

stored/format1 is of release 1.0. stored/release1.1 has web1 and its ended predecessor, an enrolled
worker, an adopted host, a stranger whose destroy failed, and web2 in doubt. Never regenerate them.
"""

import json
import multiprocessing
import os
import pathlib
import shutil

import pytest

from saltext_ec2xacct.master import migration
from saltext_ec2xacct.master.folder_store import FolderStore
from saltext_ec2xacct.master.store import Damaged

STORED = pathlib.Path(__file__).parent / "stored"
RENAMED = {
    "key_id": "minion_id",
    "parts_token": "attempt_token",
    "started": "launched_at",
    "stopped_run": "stopped_for_resize",
    "managed": "ours",
}


class Upgraded:
    def __init__(self, folder, release):
        self.cache = shutil.copytree(STORED / release, folder / "cache")
        self.store = FolderStore(folder / "records", patience=60)

    def files(self):
        return {path: path.read_bytes() for path in self.cache.rglob("*.json")}

    def file_of(self, name):
        (path,) = (path for path, text in self.files().items() if json.loads(text)["name"] == name)
        return path

    def old_code_writes(self, name, **changes):
        path = self.file_of(name)
        path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))

    def run(self):
        migration.run(self.cache, self.store)
        return self.store.snapshot().records


@pytest.fixture
def upgraded(tmp_path):
    return Upgraded(tmp_path, "release1.1")


@pytest.mark.parametrize("release", ["format1", "release1.1"])
def test_every_field_is_copied_and_nothing_is_moved(tmp_path, release):
    upgraded = Upgraded(tmp_path, release)
    before = upgraded.files()

    records = {record.launched_at: record for record in upgraded.run()}

    assert (upgraded.files(), len(records)) == (before, len(before))
    for old in map(json.loads, before.values()):
        fields = {key: old[key] for key in old.keys() - {"format", "slot"}}
        assert {
            key: getattr(records[old["started"]], RENAMED.get(key, key)) for key in fields
        } == fields


def test_each_record_keeps_how_its_host_came(upgraded):
    assert {record.name: record.origin for record in upgraded.run()} == {
        "web1": "launched",
        "web2": "launched",
        "worker": "enrolled",
        "old": "adopted",
        "stranger": "stranger",
    }


def test_what_the_old_code_writes_later_is_copied_too(upgraded):
    upgraded.run()
    (before,) = upgraded.store.named("web2")

    upgraded.old_code_writes(
        "web2", instance_id="i-0123456789abcdef0", finished=True, public_key="k"
    )
    upgraded.run()

    (after,) = upgraded.store.find("i-0123456789abcdef0")
    assert (after.id, after.phase, after.public_key) == (before.id, "ready", "k")


def test_the_old_code_does_not_bring_back_a_retired_key(upgraded):
    upgraded.run()
    (record,) = upgraded.store.named("worker")
    record.bind_key(record.minion_id, "a later key")
    upgraded.store.write(record)

    upgraded.old_code_writes("worker", stopped_run="then")
    upgraded.run()

    (after,) = upgraded.store.named("worker")
    assert (after.public_key, after.stopped_for_resize) == ("a later key", "then")


def test_a_host_that_was_destroyed_since_is_not_copied_again(upgraded):
    for record in upgraded.run():
        upgraded.store.close(record)

    assert upgraded.run() == []


def test_deleting_the_cache_loses_nothing(upgraded):
    before = upgraded.run()
    shutil.rmtree(upgraded.cache)

    assert upgraded.run() == before != []


@pytest.mark.parametrize("written", [0, 3, 6])
def test_an_import_that_is_killed_is_finished_by_the_next(upgraded, monkeypatch, written):
    imported, budget = migration._import, iter(range(written))

    def killed(*args):
        next(budget)
        imported(*args)

    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(migration, "_import", killed)
        patch.setattr(migration.os, "sync", lambda: next(budget))
        upgraded.run()

    assert len(upgraded.run()) == 6


def test_two_commands_at_once_copy_each_record_once(upgraded):
    commands = [multiprocessing.get_context("fork").Process(target=upgraded.run) for _ in range(2)]
    for command in commands:
        command.start()
    for command in commands:
        command.join()

    assert [command.exitcode for command in commands] == [0, 0]
    assert len(upgraded.store.snapshot().records) == 6


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1}', b'{"format": 2}', b"\xff\x00"])
def test_a_damaged_record_stops_its_own_name(upgraded, damage):
    upgraded.file_of("web2").write_bytes(damage)

    assert len(upgraded.run()) == 5
    with pytest.raises(Damaged):
        upgraded.store.named("web2")


def test_a_cache_that_is_restored_with_other_times_undoes_no_later_change(upgraded):
    for record in upgraded.run():
        if record.name == "old":
            upgraded.store.close(record)
        else:
            record.name, record.phase = f"renamed-{record.name}", "ready"
            upgraded.store.write(record)
    before = upgraded.run()

    for path in upgraded.files():
        os.utime(path, (1, 1))

    assert upgraded.run() == before


@pytest.mark.parametrize("lost", ["hosts", "index"])
def test_an_import_that_a_power_cut_left_partly_on_disk_is_made_again(upgraded, lost):
    before = upgraded.run()
    (upgraded.store.folder / "imported.json").unlink()
    for path in upgraded.store.folder.glob("hosts/*" if lost == "hosts" else "index/*/*"):
        path.write_bytes(b"") if lost == "hosts" else path.unlink()

    assert upgraded.run() == before


def test_a_record_that_is_cut_short_stops_its_minion_and_its_instance_too(upgraded):
    path = upgraded.file_of("worker")
    old = json.loads(path.read_bytes())
    path.write_bytes(path.read_bytes()[:-20])

    upgraded.run()

    for term in (old["key_id"], old["instance_id"]):
        with pytest.raises(Damaged):
            upgraded.store.find(term)
