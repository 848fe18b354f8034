"""Launches or adopts the instance of a create, and keeps its record true."""

import copy
import logging
import time

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import launch
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.choices import Choice
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.lifecycle.new_host import NewHost
from saltext_ec2xacct.lifecycle.sending import Sender
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.master.records import RetiredKey

log = logging.getLogger(__name__)

#: After this long EC2 would have listed an interrupted launch, so its token is not reused.
_RESUMABLE = 3600


class Launcher:
    """``planned`` is the host as it stood once its name was held.

    If its record has a ``replacement``, the launch is the successor's, and goes on that record.
    """

    def __init__(self, new: NewHost, lookups: Lookups, planned: Host) -> None:
        self.new, self.lookups, self.planned = new, lookups, planned
        self.master, self.account, self.spec = new.master, new.account, new.spec
        self.record: Record | None = None
        #: The record of an interrupted launch that this one resumes, as that launch left it.
        self.earlier: Record | None = None

    def run(self) -> tuple[Instance, Record]:
        """Give the host's instance, and the record that names it."""
        return self._adopt(self.spec.adopt) if self.spec.adopt else self._launch()

    def _adopt(self, instance_id: str) -> tuple[Instance, Record]:
        instance = waiting.until(
            lambda: instances.by_id(self.account, instance_id),
            waiting.Pace(min(self.spec.address_pace.timeout, 60)),
            f"{self.account} to list instance_id {instance_id}",
        )
        if self.new.scripted:
            self.new.check_deployable(instance)
        self.new.kept = instance.id
        record = self.master.records.of_instance(instance)
        if record and record.replacement:
            raise Failure(join.half_replaced(record))
        record = record or Record.of(instance, self.new.alias, "adopted")
        record.origin = record.origin if record.ours else "adopted"
        if record.finished:  # An unfinished deploy is resumed, so that the host keeps its key.
            record.attempt_token = self.master.new_token()
        self._open(record)
        return self._note_instance(record, instance), record

    def _launch(self) -> tuple[Instance, Record]:
        sender = Sender(self.new, self.lookups)
        self.earlier = self._interrupted_launch()
        record = self._open_launch(sender.begin(self.earlier))
        return self._note_instance(record, sender.run(record)), record

    def _interrupted_launch(self) -> Record | None:
        """Give the record of a launch to resume. Settle one that cannot be resumed any more."""
        record = self.planned.record
        if record is None or record.replacement or self._is_elsewhere(record):
            return None
        found = instances.launched_with(self.account, record.token)
        if found and all(map(launch.died_for_capacity, found)):
            record.spent_token = record.token
        if record.spent_token == record.token:
            return record
        # The name is free, so an instance of that launch has since been destroyed or renamed.
        if gone := [i for i in found if not i.live or i.name != self.new.name]:
            record.bind_instance(gone[0])
            self.master.records.write(record)
            return None
        if record.age > _RESUMABLE and not found:
            record.spent_token = record.token
        return record

    def _open_launch(self, choice: Choice) -> Record:
        new, master = self.new, self.master
        if (record := self.planned.record) and record.replacement:
            record.token, record.attempt_token, record.spot_request_id = (
                master.new_token(),
                "",
                None,
            )
        elif self.earlier:
            record = copy.deepcopy(self.earlier)
            master.keys.remove(str(record.minion_id), record.public_key)
        else:
            record = Record(new.name, new.alias, self.account.region, "launched", "creating")
            record.token = master.new_token()
        record.attempt_token = record.attempt_token or master.new_token()
        record.account_id, record.choice = new.place.account_id, choice
        for other in master.records.named(new.name):
            if other.id != record.id and other.alias == new.alias:
                self._supersede(other)
                self._retire_key_of(other, record)
        self._open(record)
        return record

    def _open(self, record: Record) -> None:
        """Record the create, and accept the minion's key if that displaces no other."""
        host, keys = self.new.host, self.master.keys
        record.stack = host.stack or (record.stack if record.name == self.new.name else None)
        record.name = self.new.name
        record.launched_at = record.launched_at if record.may_land_late else time.time()
        record.phase = "replacing" if record.replacement else "creating"
        record.profile = host.vm.get("profile") or record.profile
        # An adopted instance keeps its accepted key until a deploy replaces that key.
        if not keys.holds(str(record.minion_id), record.public_key):
            record.bind_key(host.minion_id, host.vm["pub_key"])
        self.master.records.write(record)
        self.record = record
        if keys.read(host.minion_id) is None and record.minion_id == host.minion_id:
            self.new.accept_key()

    def _is_elsewhere(self, record: Record) -> bool:
        accounts = {record.account_id, self.new.place.account_id} - {None}
        return record.region != self.account.region or len(accounts) > 1

    def _supersede(self, other: Record) -> None:
        """Leave an earlier record of this name for the next destroy, which settles what it left."""
        if other.instance_id is None:
            log.warning(
                "An interrupted run may have launched %s in account %s, %s, with client token %s.",
                other.name,
                other.account_id or "unknown",
                other.region,
                other.token,
            )
        if any(interface.associate_eip for interface in self.spec.interfaces):
            other.addresses_lent = True
            self.master.records.write(other)

    def _retire_key_of(self, other: Record, successor: Record) -> None:
        """Note that an ended host's key gives way to this one's, so that every master can tell."""
        fate = self.planned.sources.fates.get(other.id)
        ended = isinstance(fate, Found) and not fate.instance.live
        if ended and other.minion_id and other.public_key and not self.earlier:
            retired = RetiredKey(other.minion_id, other.public_key, time.time())
            successor.retired_keys.append(retired)
            # Its own record says so too, since the successor can be renamed or destroyed first.
            reused = other.holds(self.new.host.minion_id, self.new.host.vm["pub_key"])
            if not (reused or other.has_retired(other.minion_id, other.public_key)):
                other.retired_keys.append(retired)
                self.master.records.write(other)

    def _note_instance(self, record: Record, instance: Instance) -> Instance:
        record.bind_instance(instance)
        record.launched_at = time.time()
        self.master.records.write(record)
        return instance

    def withdraw_key(self) -> None:
        """Remove the key that was accepted for this launch."""
        if self.record:
            self.master.keys.remove(self.new.host.minion_id, self.new.host.vm["pub_key"])

    def close_record(self, error: BaseException) -> None:
        """Drop the record, unless its launch may have an instance that is not undone."""
        rollback, record = self.new.rollback, self.record
        if record is None:
            return
        unknown = launch.doubt_about(record.token) in rollback.in_doubt
        mismatch = isinstance(error, launch.EarlierLaunch)
        if unknown or mismatch or (rollback.resuming and not rollback.undone):
            record.attempt_token = "" if rollback.undone else record.attempt_token
            if self.earlier and self.earlier.token == record.token and not unknown:
                # This run launched nothing, so EC2's lag still counts from the earlier launch.
                record.launched_at = self.earlier.launched_at
            self.master.records.write(record)
        elif not rollback.instances:
            self.master.records.close(record)
