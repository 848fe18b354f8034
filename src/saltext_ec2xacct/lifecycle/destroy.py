"""Destroys one instance, or finishes the destroy of one that has ended in any other way.

The launch record is written before the terminate and dropped last, so a rerun finds what is left.
"""

import contextlib
import dataclasses
import logging
import shlex
import uuid
from collections.abc import Callable
from collections.abc import Iterator

from saltext_ec2xacct import values
from saltext_ec2xacct.ec2 import addresses
from saltext_ec2xacct.ec2 import attachments
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import interfaces
from saltext_ec2xacct.ec2 import tags
from saltext_ec2xacct.ec2 import volumes
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.addresses import Address
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.errors import code_of
from saltext_ec2xacct.hosts import ownership
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.runtime import failures
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

log = logging.getLogger(__name__)

_PROTECTED = (
    "Stop protection blocks a terminate too: lift it in the console, or with "
    "aws ec2 modify-instance-attribute --no-disable-api-stop."
)
_LAG = waiting.Pace(15)
_TERMINATED = {"code": "48", "name": "terminated"}


@dataclasses.dataclass(frozen=True)
class Destroyed:
    """An instance that has ended."""

    result: dict[str, object]
    #: Says what is still to do, if anything is.
    unfinished: str | None


def run(master: Master, target: Target, recorded_key_only: bool = False) -> Destroyed:
    """Destroy a target while holding its name. ``recorded_key_only`` spares any other key."""
    name, place = target.instance.name, Place.of(target.instance)
    try:
        with contextlib.ExitStack() as stack:
            record = _if_disk_works(lambda: master.launches.of_instance(target.instance, True))
            names = {name, record.name if record else name}
            _if_disk_works(lambda: stack.enter_context(master.locks.names(names)))
            destroyed = _Destruction(master, target, recorded_key_only).run()
    except (Exception, SystemExit) as error:
        with interrupts.held():
            master.events.failed(name, "destroy", failures.describe(error), place)
        raise
    if destroyed.unfinished:
        master.events.failed(name, "destroy", destroyed.unfinished, place)
    return destroyed


def _if_disk_works(step: Callable[[], Record | None]) -> Record | None:
    """Go on past a cache that is full or not ours: AWS's side must not wait for it."""
    try:
        return step()
    except OSError as error:
        log.warning("%s The destroy goes on.", failures.describe(error))
        return None


class _Destruction:
    def __init__(self, master: Master, target: Target, recorded_key_only: bool) -> None:
        self.master, provider = master, master.config.providers[target.alias]
        self.account = provider.account(target.instance.region)
        self.instance = (self._reread if target.listed else self._relocate)(target.instance)
        if self.instance.live and not target.instance.live:
            raise Failure(f"{self.instance} seemed to have ended, but is live and is left alone.")
        self.target = dataclasses.replace(target, instance=self.instance)
        self.record = _if_disk_works(lambda: master.launches.of_instance(self.instance, True))
        self.host = ownership.host_of(master, self.target, self.record)
        self.name = self.instance.name if self.instance.live else self.host.name
        self.release = self.host.settings().get("release_eips_on_destroy", values.boolean, False)
        rename = provider.settings.get("rename_on_destroy")
        self.rename = values.is_unset(rename) or values.boolean(rename, "rename_on_destroy")
        self.key = ownership.key_of(master, self.target, self.record, self.host)
        if (
            recorded_key_only
            and self.key.public_key
            and not (self.record and self.record.public_key)
        ):
            self.key = ownership.Key(self.key.id, doubt="it is not recorded for this instance")
        self.may_have_ended = not self.instance.live
        self.left: list[str] = []

    def _reread(self, planned: Instance) -> Instance:
        instance = waiting.until(
            lambda: (
                instances.by_id(self.account, planned.id) or (None if planned.live else planned)
            ),
            _LAG,
            f"{self.account} to list {planned.id}",
        )
        if instance.live and instance.name != planned.name:
            raise Failure(
                f"{instance} has just been renamed to {instance.name}, and is left alone."
            )
        return instance

    def _relocate(self, forgotten: Instance) -> Instance:
        """Seek it again now that its name is held: a create may have resumed its launch."""
        record = _if_disk_works(lambda: self.master.launches.of_instance(forgotten, True))
        return recorded.locate(self.master.config, record).instance if record else forgotten

    @property
    def _again(self) -> str:
        instance = self.instance
        aim = f"instance_id={instance.id}" if instance.id else shlex.quote(f"name={self.name}")
        alias = shlex.quote(self.account.alias)
        return f"salt-cloud -f destroy {alias} {aim} location={instance.region}"

    def _fire(self, suffix: str) -> None:
        data = {"name": self.name, "instance_id": self.instance.id or None}
        label, place = f"{suffix} instance", Place.of(self.instance)
        self.master.events.fire(self.name, suffix, label, data, place)

    def run(self) -> Destroyed:
        progress.phase("checking")
        elastic = self._addresses()
        protected = self.instance.live and self._is_protected()
        self._fire("destroying")
        if protected:
            raise Failure(
                f"{self.name}, {self.instance}, is protected from termination. To allow it: "
                f"salt-cloud -f disable_term_protect {self.account.alias} "
                f"instance_id={self.instance.id}"
            )
        interrupts.check()
        progress.phase("terminating")
        with self._recorded(elastic):
            result = self._cancel_spot_request() | self._terminate()
            result |= self._rename()
            progress.phase("cleaning up")
            result |= self._settle_addresses(elastic) | self._remaining_parts()
            self._forget()
        with interrupts.held():  # It is done, so a signal must not make it a failure.
            self._fire("destroyed")
        if not self.left:
            return Destroyed(result, None)
        return Destroyed(
            result,
            f"{self.name} ({self.instance.id}) is terminated. {' '.join(self.left)} "
            f"To finish: {self._again}",
        )

    @contextlib.contextmanager
    def _recorded(self, elastic: list[Address]) -> Iterator[None]:
        """Record what a rerun needs, and say so if one is needed."""
        launches, before = self.master.launches, self.record
        if self.instance.live:
            record = before or Record.of(self.instance, self.account.alias, managed=False)
            self.record = record = dataclasses.replace(
                record,
                profile=self.host.vm["profile"],
                key_id=self.key.id,
                public_key=self.key.public_key or record.public_key,
                instance_id=self.instance.id,
                account_id=self.instance.account_id,
            )
            _if_disk_works(lambda: launches.write(record))
        try:
            yield
        except (Exception, SystemExit) as error:
            message = failures.describe(error)
            if self.may_have_ended:
                left = [
                    f"minion key {self.key.id}",
                    *(f"elastic IP {address}" for address in elastic),
                ]
                message += (
                    f" {self.instance.id} may have ended all the same, leaving {', '.join(left)}. "
                    f"To finish: {self._again}"
                )
            else:
                with contextlib.suppress(OSError):
                    launches.write(before) if before else launches.drop(record)
            raise Failure(message) from error

    def _addresses(self) -> list[Address]:
        """Give the elastic IPs that the instance holds, and any other that its launch allocated."""
        instance = self.instance
        attached = (
            addresses.on_instance(self.account, instance, self.release) if instance.live else []
        )
        unfinished = self.record and not (instance.live and self.record.finished)
        if not (unfinished or self.release) or not instance.client_token:
            return attached
        try:
            allocated = addresses.of_launch(self.account, instance.client_token)
        except AwsError as error:
            # A role that cannot read addresses has none to release, unless it is told to.
            if self.release or not error.denied:
                raise
            return attached
        return list({address.public_ip: address for address in (*allocated, *attached)}.values())

    def _is_protected(self) -> bool:
        try:
            protection = waiting.ride_out(
                lambda: instances.protection(self.account, self.instance.id), _LAG
            )
        except AwsError as error:
            if not error.denied:
                raise
            log.warning("The check of termination protection is left to EC2: %s", error)
            return False
        return protection == "true"

    def _cancel_spot_request(self) -> dict[str, object]:
        """Cancel the request first, or a persistent one would launch again."""
        request_id = self.instance.text("spotInstanceRequestId")
        request_id = request_id or (self.record and self.record.spot_request_id) or ""
        try:
            if request_id:
                return {"spotInstance": instances.cancel_spot_request(self.account, request_id)}
        except AwsError as error:
            if self.instance.live or not error.not_found:
                raise
        return {}

    def _terminate(self) -> dict[str, object]:
        account, instance = self.account, self.instance
        if not instance.live:
            state = instance.node().get("instanceState", _TERMINATED)
            return {
                "instanceId": instance.id or None,
                "currentState": state,
                "previousState": state,
            }
        self.may_have_ended = True
        try:
            return waiting.ride_out(
                lambda: instances.change_state(account, "TerminateInstances", instance.id), _LAG
            )
        except Failure as error:
            self.may_have_ended = isinstance(error, AwsError) and error.uncertain
            after = None
            with contextlib.suppress(Failure):
                after = instances.by_id(account, instance.id) if self.may_have_ended else None
            if after is None or after.live:
                if request_id := instance.text("spotInstanceRequestId"):
                    raise Failure(f"{error} Its spot request {request_id} is cancelled.") from error
                if code_of(error) == "OperationNotPermitted":
                    raise Failure(f"{error} {_PROTECTED}") from error
                raise
        return {
            "instanceId": instance.id,
            "currentState": after.node()["instanceState"],
            "previousState": instance.node()["instanceState"],
        }

    def _rename(self) -> dict[str, object]:
        """Rename after the terminate, so that no failure leaves a live instance under this name."""
        if not (self.rename and self.instance.live):
            return {}
        new_name = f"{self.name[:220]}-DEL{uuid.uuid4().hex}"
        try:
            tags.write(self.account, self.instance.id, {"Name": new_name})
        except Failure as error:
            log.warning("%s is terminated, but keeps its Name tag: %s", self.instance.id, error)
            return {}
        return {"newname": new_name}

    def _settle_addresses(self, elastic: list[Address]) -> dict[str, object]:
        outcomes: dict[str, list[dict[str, str]]] = {}
        attached = self.instance.item.iterfind("networkInterfaceSet/item/networkInterfaceId")
        holders = [self.instance.id, *(element.text or "" for element in attached)]
        for address in elastic:
            outcome = "remaining_eips"
            if self.release and address.allocated_for(self.instance):
                try:
                    addresses.release(self.account, address.allocation_id, holders)
                    outcome = "released_eips"
                except addresses.HeldByAnother as error:
                    log.warning("%s", error)
                except Failure as error:
                    self.left.append(f"Elastic IP {address} was not released: {error}")
            outcomes.setdefault(outcome, []).append(address.as_result())
        return dict(outcomes)

    def _remaining_parts(self) -> dict[str, object]:
        """Name the volumes and interfaces that outlive the instance."""
        instance, record = self.instance, self.record
        parts = attachments.of(instance)
        remaining = [part.id for part in parts if not part.ends_with_instance]
        unfinished = bool(record and not record.finished)
        # An ended instance lists no disks, and a killed create may not have attached all it made.
        with contextlib.suppress(Failure):
            if unfinished or (record and not volumes.disks(instance)):
                remaining += volumes.of_launch(self.account, instance.launch_id, outliving=True)
            if unfinished:
                remaining += interfaces.unattached(self.account, instance.launch_id)
        ending = {part.id for part in parts if part.ends_with_instance}
        result: dict[str, list[str]] = {}
        for part_id in dict.fromkeys(remaining):
            if part_id not in ending:
                kind = "volumes" if part_id.startswith("vol-") else "interfaces"
                result.setdefault(f"remaining_{kind}", []).append(part_id)
        return dict(result)

    def _forget(self) -> None:
        """Remove what the master holds for the instance, and the record last."""
        master, record, name = self.master, self.record, self.host.name
        if record is None:
            return
        if self.key.doubt:
            log.warning("Minion key %s is kept: %s.", self.key.id, self.key.doubt)
        with self._removing(f"Minion key {self.key.id}"):
            master.keys.remove(self.key.id, self.key.public_key)
        with self._removing("Its entry in the node cache"):
            master.cache.forget(self.instance.name, self.instance.id)
            others = [r for r in master.launches.named(name) if not r.describes(self.instance)]
            master.cache.forget(name, self.instance.id)
            shared = self.target.has_namesake or self.key.doubt
            if not (shared or any(not other.slot for other in others)):
                master.cache.set_indexed(name, None)
        if not self.left:
            with self._removing("Its launch record"):
                master.launches.drop(record)

    @contextlib.contextmanager
    def _removing(self, subject: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.left.append(f"{subject} was not removed. {failures.describe(error)}")
