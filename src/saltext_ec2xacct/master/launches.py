"""A record of each launch, written before it is sent.

EC2 may not list a new instance for a while, and forgets an ended one. The record lets the next
run reuse the client token of one that was killed, and lets any destroy finish the job.
"""

import contextlib
import dataclasses
import hashlib
import json
import logging
import pathlib
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files

log = logging.getLogger(__name__)

FORMAT = 1
#: How long after a launch EC2's listings are not trusted to show it.
LAG = 300


@dataclass
class Record:
    name: str
    alias: str
    region: str
    token: str
    #: The stem of the client tokens of the interfaces made beforehand. Empty once they are undone.
    parts_token: str
    started: float
    profile: str | None = None
    key_id: str | None = None
    public_key: str | None = None
    instance_id: str | None = None
    finished: bool = False
    account_id: str | None = None
    spot_request_id: str | None = None
    #: Empty for the latest create of this name and provider. Any other has an id or a token.
    slot: str = ""
    #: While a resize has the instance stopped: its ``launched``, which any start changes.
    stopped_run: str | None = None
    #: False if only a destroy has recorded the instance, which does not make it this master's.
    managed: bool = True

    @classmethod
    def of(cls, instance: Instance, alias: str, managed: bool = True) -> "Record":
        """Make a record for an instance that no create of this master has recorded."""
        return cls(
            name=instance.name,
            alias=alias,
            region=instance.region,
            token=instance.client_token,
            parts_token="",
            started=time.time(),
            instance_id=instance.id,
            finished=True,
            account_id=instance.account_id,
            slot=instance.id,
            managed=managed,
        )

    @property
    def age(self) -> float:
        return max(0, time.time() - self.started)

    @property
    def recent(self) -> bool:
        """Whether EC2 could still be hiding the launch."""
        return self.age <= LAG

    def describes(self, instance: Instance) -> bool:
        """Tell whether this is the instance's record, and not that of another of its launch."""
        same_launch = bool(self.token) and self.token == instance.client_token
        named = self.instance_id is None or (self.name == instance.name and not self.slot)
        return self.instance_id == instance.id or (same_launch and named)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Launches:
    folder: pathlib.Path
    master_id: str

    @property
    def token_prefix(self) -> str:
        """The start of this master's client tokens, which an instance shows for all its life."""
        return f"ec2xacct1-{_digest(self.master_id)[:8]}-"

    def new_token(self) -> str:
        return self.token_prefix + uuid.uuid4().hex

    def named(self, name: str) -> list[Record]:
        """Read the records of a name, under any provider."""
        return self._read((self.folder / _digest(name)[:32]).glob("*.json"))

    def all(self) -> list[Record]:
        """Read every record. One of a later format stops only what is done to its own name."""
        records = []
        for path in sorted(self.folder.glob("*/*.json")):
            try:
                records += self._read([path])
            except Failure as error:
                log.warning("%s", error)
        return records

    def latest(self, name: str, alias: str) -> Record | None:
        """Read the record of the latest create of a name under a provider."""
        return next((r for r in self.named(name) if r.alias == alias and not r.slot), None)

    def of_instance(self, instance: Instance, renamed: bool = False) -> Record | None:
        """Read an instance's record. ``renamed`` also seeks it under every other name."""
        record = next((r for r in self.named(instance.name) if r.describes(instance)), None)
        if record is None and renamed:
            return next((r for r in self.all() if r.describes(instance)), None)
        return record

    def write(self, record: Record) -> None:
        content = json.dumps({"format": FORMAT, **dataclasses.asdict(record)}, indent=1)
        files.replace(self.path(record), content.encode())

    def drop(self, record: Record) -> None:
        self.path(record).unlink(missing_ok=True)

    def path(self, record: Record) -> pathlib.Path:
        file_name = f"{_digest(record.alias + record.slot)[:32]}.json"
        return self.folder / _digest(record.name)[:32] / file_name

    def _read(self, paths: Iterable[pathlib.Path]) -> list[Record]:
        records = []
        for path in sorted(paths):
            try:
                records.append(_load(path))
            except FileNotFoundError:
                continue
            except (KeyError, TypeError, ValueError):
                log.warning("The launch record %s is damaged, and is ignored.", path)
        for record in records:
            if record.started > time.time() + 1:  # The clock has stepped back, so count from now.
                record.started = time.time()
                with contextlib.suppress(OSError):
                    self.write(record)
        return records


def _load(path: pathlib.Path) -> Record:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:  # To pass it over could launch its host a second time.
        raise Failure(
            f"The launch record {path} has format {stored['format']}, and this version of "
            f"saltext-ec2xacct reads {FORMAT}. Upgrade, or delete the file."
        )
    fields = [field for field in dataclasses.fields(Record) if field.name in stored]
    for field in fields:
        kind: Any = int | float if field.type is float else field.type
        if not isinstance(stored[field.name], kind):
            raise TypeError(field.name)
    return Record(**{field.name: stored[field.name] for field in fields})
