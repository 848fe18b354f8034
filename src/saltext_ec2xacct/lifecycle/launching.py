"""Launches or adopts the instance of a create, and keeps its record true."""

import copy
import logging
import time

from saltext_ec2xacct.deploy import scripted
from saltext_ec2xacct.ec2 import addresses
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import launch
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import request
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.hosts.host import Host
from saltext_ec2xacct.lifecycle import launch_event
from saltext_ec2xacct.lifecycle.new_host import NewHost
from saltext_ec2xacct.master.records import LAG
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

log = logging.getLogger(__name__)

#: After this long EC2 would have listed an interrupted launch, so its token is not reused.
_RESUMABLE = 3600


class Launcher:
    """``planned`` is the host as it stood once its name was held."""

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
        record = record or Record.of(instance, self.new.alias, "adopted")
        record.origin = record.origin if record.ours else "adopted"
        if record.finished:  # An unfinished deploy is resumed, so that the host keeps its key.
            record.attempt_token = self.master.new_token()
        self._open(record)
        return self._note_instance(record, instance), record

    def _launch(self) -> tuple[Instance, Record]:
        spec = self.spec
        resolved = request.resolve(spec, self.lookups)
        self.new.needs_address |= resolved.public_address is True
        self.earlier = self._interrupted_launch()
        self.new.rollback.resuming = self.earlier is not None
        record = self._open_launch()
        interrupts.check()
        progress.phase("launching")
        deploying = scripted.launch_parameters(
            self.new.scripted, self.account, resolved.params, record.token
        )
        params = launch.prepare(
            self.new.rollback, spec, resolved, record.token, record.attempt_token
        )
        params |= deploying
        shown = self.new.filters["requesting"].apply(
            launch_event.as_stock_shows(params, self.new.host)
        )
        self.new.fire(
            "requesting", "requesting instance", kwargs=shown, location=self.account.region
        )
        if spec.spot:
            self.new.fire("waiting_for_spot", "waiting for spot instance")
            progress.phase("waiting for spot capacity")
        interrupts.check()
        return self._note_instance(record, self._send(record, params)), record

    def _interrupted_launch(self) -> Record | None:
        """Give the record of a launch to resume. Settle one that cannot be resumed any more."""
        record = self.planned.record
        if record is None or self._is_elsewhere(record):
            return None
        found = instances.launched_with(self.account, record.token)
        # If EC2 lists the launch and yet the name is free, it has since been destroyed or renamed.
        if gone := [i for i in found if not i.live or i.name != self.new.name]:
            record.bind_instance(gone[0])
            self.master.records.write(record)
        elif record.age > _RESUMABLE:
            self.master.keys.remove(str(record.minion_id), record.public_key)
            self.master.records.close(record)
        else:
            return record
        return None

    def _open_launch(self) -> Record:
        new, master = self.new, self.master
        if self.earlier:
            record = copy.deepcopy(self.earlier)
            master.keys.remove(str(record.minion_id), record.public_key)
        else:
            record = Record(new.name, new.alias, self.account.region, "launched", "creating")
            record.token = master.new_token()
        record.attempt_token = record.attempt_token or master.new_token()
        record.account_id = new.place.account_id
        for other in master.records.named(new.name):
            if other.id != record.id and other.alias == new.alias:
                self._supersede(other)
        self._open(record)
        return record

    def _open(self, record: Record) -> None:
        """Record the create, and accept the minion's key if that displaces no other."""
        host, keys = self.new.host, self.master.keys
        record.stack = host.stack or (record.stack if record.name == self.new.name else None)
        record.name, record.phase, record.launched_at = self.new.name, "creating", time.time()
        record.profile = host.vm.get("profile") or record.profile
        # The key of an adopted instance stays its key until a deploy replaces it.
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

    def _send(self, record: Record, params: query.Params) -> Instance:
        """Launch. A token that other settings have bound, with no instance to show, is replaced."""
        rollback = self.new.rollback
        parts = list(rollback.interfaces), list(rollback.addresses)
        try:
            return launch.run(rollback, self.spec, params)
        except launch.EarlierLaunch as error:
            if self.earlier is None or instances.launched_with(self.account, record.token):
                raise
            if self.earlier.recent:
                raise launch.EarlierLaunch(
                    f"An interrupted run may have already launched this host in {self.account}, "
                    f"with other settings. Try again within {LAG - self.earlier.age:.0f} s."
                ) from error
        rollback.interfaces, rollback.addresses = parts
        rollback.resuming, self.earlier = False, None
        bound, record.token = record.token, self.master.new_token()
        self.master.records.write(record)
        for address in addresses.of_launch(self.account, bound) if rollback.addresses else ():
            mark = {addresses.ALLOCATED_FOR: address.mark.replace(bound, record.token)}
            tags.write(self.account, address.allocation_id, mark)
        # A deploy's user data has a marker that is made from the token.
        deploying = scripted.launch_parameters(
            self.new.scripted, self.account, self.spec.params, record.token
        )
        return launch.run(rollback, self.spec, params | deploying | {"ClientToken": record.token})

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
            if self.earlier and not unknown:
                # This run launched nothing, so EC2's lag still counts from the earlier launch.
                record.launched_at = self.earlier.launched_at
            self.master.records.write(record)
        elif not rollback.instances:
            self.master.records.close(record)
