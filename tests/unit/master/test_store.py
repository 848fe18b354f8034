"""What every record store must do, and what the default one does besides."""

import dataclasses
import os
import shutil
import threading

import pytest

from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.folder_store import FolderStore
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.master.store import Conflict
from saltext_ec2xacct.master.store import Damaged
from tests.support import masters
from tests.support import safety


@pytest.fixture
def folder_store(tmp_path):
    return FolderStore(tmp_path / "records", patience=0.1)


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    if request.param == "folder":
        return request.getfixturevalue("folder_store")
    fleet = request.getfixturevalue("fleet")
    masters.share(fleet, create_lock_timeout=0.1)
    return safety.master_of(fleet).records


def overwrite(store, host_id, change):
    """Change a record's bytes behind the store's back, and give where they are."""
    if isinstance(store, FolderStore):
        path = store.path_of(host_id)
        path.write_bytes(change(path.read_bytes()))
        return path
    key = f"records/{host_id}.json"
    stored = store.bucket.get(key)
    store.bucket.put(key, change(stored.content), stored.etag)
    return f"{store.bucket}{key}"


def stored(store, name="web1", **fields):
    usual = {
        "instance_id": f"i-of-{name}",
        "token": f"token-of-{name}",
        "minion_id": f"{name}.shop",
    }
    record = Record(name, "prod", "us-east-1", "launched", "ready", **usual | fields)
    store.write(record)
    return record


@pytest.mark.parametrize("name", ["web1", "../a b/é*", "x" * 255])
def test_a_record_is_found_by_each_of_its_terms(store, name):
    record, other = stored(store, name, parts=["vol-1"], stack="shop"), stored(store, "web2")

    assert store.get(record.id) == record
    assert [store.find(term) for term in record.terms] == [[record]] * 5
    assert sorted(one.id for one in store.snapshot().records) == sorted([record.id, other.id])


def test_a_rename_keeps_the_hosts_id(store):
    record = stored(store)
    record.name = "db1"
    store.write(record)

    assert (store.named("web1"), store.named("db1")) == ([], [store.get(record.id)])


def test_an_outdated_copy_is_neither_written_nor_deleted(store):
    record = stored(store)
    outdated, unstored = store.get(record.id), dataclasses.replace(record, revision=None)
    store.write(record)

    for change, copy in (
        (store.write, outdated),
        (store.delete, outdated),
        (store.write, unstored),
    ):
        with pytest.raises(Conflict):
            change(copy)
    store.delete(record)
    assert (store.get(record.id), store.find("web1")) == (None, [])


def test_a_closed_record_keeps_only_the_keys_that_it_retired(store):
    keyed, bare = stored(store, public_key="first"), stored(store, "web2")
    keyed.bind_key(keyed.minion_id, "second")

    store.close(keyed)
    store.close(bare)

    snapshot = store.snapshot()
    assert (snapshot.records, store.find("web1")) == ([], [])
    assert [[key.public_key for key in one.retired_keys] for one in snapshot.stored] == [
        ["first", "second"]
    ]


def test_a_key_that_is_bound_again_is_not_retired():
    record = Record("web1", "prod", "us-east-1", "launched", "ready")
    for key in ("old", "new", "old"):
        record.bind_key("web1", key)

    assert [key.public_key for key in record.retired_keys] == ["new"]


def test_a_name_is_held_by_one_command_at_a_time(store):
    others = []

    def other_command():
        others.extend(store.is_held(name) for name in ("web1", "web2"))

    with store.hold(["web1"]):
        thread = threading.Thread(target=other_command)
        thread.start()
        thread.join()

    assert (others, store.is_held("web1")) == ([True, False], False)


DAMAGE = [
    lambda _: b"",
    lambda _: b"[]",
    lambda _: b"\xff\x00",
    lambda content: content[:-20],
    lambda content: content.replace(b'"format": 2', b'"format": 3'),
    lambda content: content.replace(b'"launched"', b'"lunched"'),
    lambda content: content.replace(b'"parts": []', b'"parts": [7]'),
    lambda content: content.replace(b'"alias"', b'"alia"'),
    lambda content: content.replace(b'"h-', b'"h-0'),
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_fails_closed_for_its_own_host_alone(store, damage):
    record, other = stored(store), stored(store, "web2")
    path = overwrite(store, record.id, damage)

    for reader in (store, store.snapshot()):
        for term in record.terms:
            with pytest.raises(Damaged, match=f"{path}.*forget {record.id}"):
                reader.find(term)
        assert reader.find("web2") == [other]
    store.discard(*store.snapshot().damaged)
    assert store.find("web1") == []


def test_a_write_that_is_cut_off_at_any_file_leaves_the_record_whole(folder_store, monkeypatch):
    replace = files.replace
    for allowed in range(3):
        record, budget = stored(folder_store, f"web{allowed}"), iter(range(allowed))

        def cut_off(*args, budget=budget, **kwargs):
            if next(budget, None) is None:
                raise OSError("The power is cut.")
            replace(*args, **kwargs)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="power"):
            patch.setattr(files, "replace", cut_off)
            folder_store.write(dataclasses.replace(record, name="db1", minion_id="db1.shop"))

        assert (folder_store.find(record.name), folder_store.find("db1")) == ([record], [])


def test_a_write_reaches_the_disk_with_its_folder(folder_store, monkeypatch):
    record, synced = stored(folder_store), []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))

    folder_store.write(record)

    path = folder_store.folder / "hosts" / f"{record.id}.json"
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino]


def test_a_folder_that_cannot_be_listed_is_not_an_empty_store(folder_store):
    folder_store.folder.write_text("not a folder")

    for read in (folder_store.snapshot, lambda: folder_store.find("web1")):
        with pytest.raises(Failure, match="cannot be read"):
            read()


def test_records_that_are_restored_without_their_index_are_found(folder_store):
    record = stored(folder_store)
    shutil.rmtree(folder_store.folder / "index")

    assert [folder_store.find(term) for term in record.terms] == [[record]] * 4


def test_reading_every_record_indexes_one_that_was_restored_alone(folder_store):
    record, _ = stored(folder_store), stored(folder_store, "web2")
    path = folder_store.folder / "hosts" / f"{record.id}.json"
    backup = path.read_bytes()
    folder_store.delete(record)
    path.write_bytes(backup)

    folder_store.snapshot()

    assert [folder_store.find(term) for term in record.terms] == [[record]] * 4
