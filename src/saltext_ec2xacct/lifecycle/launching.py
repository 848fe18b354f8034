"""Launches or adopts the instance of a create, and keeps its launch record true."""

import dataclasses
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
from saltext_ec2xacct.lifecycle import launch_event
from saltext_ec2xacct.lifecycle.new_host import NewHost
from saltext_ec2xacct.master.launches import LAG
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

log = logging.getLogger(__name__)

#: After this long EC2 would have listed an interrupted launch, so its token is not reused.
_RESUMABLE = 3600


class Launcher:
    def __init__(self, new: NewHost, lookups: Lookups) -> None:
        self.new, self.lookups = new, lookups
        self.master, self.account, self.spec = new.master, new.account, new.spec
        self.record: Record | None = None
        #: The record of an interrupted launch that this one takes up.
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
        earlier = self.master.launches.latest(self.new.name, self.new.alias)
        record = self._open_record()
        record.token = instance.client_token
        if earlier and earlier.instance_id == instance.id and not earlier.finished:
            record.parts_token = earlier.parts_token  # The same deploy, so the host keeps its key.
        return self._note_instance(record, instance), record

    def _launch(self) -> tuple[Instance, Record]:
        spec = self.spec
        resolved = request.resolve(spec, self.lookups)
        self.new.needs_address |= resolved.public_address is True
        self.earlier = self._interrupted_launch()
        self.new.rollback.resuming = self.earlier is not None
        record = self._open_record()
        interrupts.check()
        progress.phase("launching")
        deploying = scripted.launch_parameters(
            self.new.scripted, self.account, resolved.params, record.token
        )
        params = launch.prepare(self.new.rollback, spec, resolved, record.token, record.parts_token)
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
        record = self.master.launches.latest(self.new.name, self.new.alias)
        if not record or record.instance_id or record.age > _RESUMABLE:
            return None
        if self._is_elsewhere(record):
            return None
        # If EC2 lists it and yet the name is free, it has since been destroyed or renamed.
        found = instances.launched_with(self.account, record.token)
        return None if any(not i.live or i.name != self.new.name for i in found) else record

    def _open_record(self) -> Record:
        """Record the launch, and accept the minion's key if that displaces no other."""
        launches, earlier, host = self.master.launches, self.earlier, self.new.host
        previous = launches.latest(self.new.name, self.new.alias)
        if previous and not earlier:
            self._set_aside(previous)
        record = Record(
            name=self.new.name,
            alias=self.new.alias,
            region=self.account.region,
            token=earlier.token if earlier else launches.new_token(),
            parts_token=(earlier and earlier.parts_token) or launches.new_token(),
            started=time.time(),
            profile=host.vm.get("profile"),
            key_id=host.minion_id,
            public_key=host.vm["pub_key"],
            account_id=self.new.place.account_id,
        )
        if own := self._record_to_replace():
            record.profile = record.profile or own.profile
            if self.master.keys.holds(str(own.key_id), own.public_key):
                # It stays the instance's key until a deploy replaces it.
                record.key_id, record.public_key = own.key_id, own.public_key
        if earlier:
            self.master.keys.remove(str(earlier.key_id), earlier.public_key)
        launches.write(record)
        if own and launches.path(own) != launches.path(record):
            launches.drop(own)
        self.record = record
        if self.master.keys.read(host.minion_id) is None:
            self.new.accept_key()
        return record

    def _record_to_replace(self) -> Record | None:
        """Find the record that the instance to adopt has already, unless it is another minion's."""
        for record in self.master.launches.named(self.new.name) if self.spec.adopt else ():
            enrolled = record.slot and record.key_id not in (None, self.new.host.minion_id)
            if record.instance_id == self.spec.adopt and not enrolled:
                return record
        return None

    def _is_elsewhere(self, record: Record) -> bool:
        accounts = {record.account_id, self.new.place.account_id} - {None}
        return record.region != self.account.region or len(accounts) > 1

    def _set_aside(self, previous: Record) -> None:
        """Keep the name's last record for the next destroy, which settles what that launch left."""
        slot = previous.instance_id
        if slot is None and self._is_elsewhere(previous):
            slot = previous.token
            log.warning(
                "An interrupted run may have launched %s in account %s, %s, with client token %s.",
                previous.name,
                previous.account_id or "unknown",
                previous.region,
                previous.token,
            )
        # That destroy could release an address of the old launch's that the new one is lent.
        lent = any(interface.associate_eip for interface in self.spec.interfaces)
        if slot and slot != self.spec.adopt and previous.account_id and not lent:
            self.master.launches.write(dataclasses.replace(previous, slot=slot))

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
        bound, record.token = record.token, self.master.launches.new_token()
        self.master.launches.write(record)
        for address in addresses.of_launch(self.account, bound) if rollback.addresses else ():
            mark = {addresses.ALLOCATED_FOR: address.mark.replace(bound, record.token)}
            tags.write(self.account, address.allocation_id, mark)
        # A deploy's user data has a marker that is made from the token.
        deploying = scripted.launch_parameters(
            self.new.scripted, self.account, self.spec.params, record.token
        )
        return launch.run(rollback, self.spec, params | deploying | {"ClientToken": record.token})

    def _note_instance(self, record: Record, instance: Instance) -> Instance:
        record.instance_id, record.started = instance.id, time.time()
        record.account_id = instance.account_id or record.account_id
        record.spot_request_id = instance.text("spotInstanceRequestId") or None
        self.master.launches.write(record)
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
            record.parts_token = "" if rollback.undone else record.parts_token
            if self.earlier and not unknown:  # This run launched nothing, so the wait is the old.
                record.started = self.earlier.started
            self.master.launches.write(record)
        elif not rollback.instances:
            self.master.launches.drop(record)
