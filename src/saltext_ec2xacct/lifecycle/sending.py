"""Sends a host's launch, as one choice after another, until EC2 has room for one.

Each try has its own client token, which is recorded before anything is made with it. A token is
replaced only once it is known to have no instance, and what was made with it has been removed. So
the record always names the one launch that can have an instance, and all that can be left over.
"""

import logging
import time

from saltext_ec2xacct.deploy import scripted
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import launch
from saltext_ec2xacct.ec2 import query
from saltext_ec2xacct.ec2 import request
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.choices import Choice
from saltext_ec2xacct.ec2.choices import Tries
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.lifecycle import launch_event
from saltext_ec2xacct.lifecycle.new_host import NewHost
from saltext_ec2xacct.master.records import LAG
from saltext_ec2xacct.master.records import Record
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.runtime import progress

log = logging.getLogger(__name__)


class Sender:
    """Call ``begin``, record the launch with the choice that it gives, and then call ``run``."""

    def __init__(self, new: NewHost, lookups: Lookups) -> None:
        self.new, self.lookups = new, lookups
        self.master, self.account, self.rollback = new.master, new.account, new.rollback
        request.resolve(new.spec, lookups)  # A name that is wrong must fail before any record.
        self.tries = Tries(new.spec, lookups)
        self._needs_address = new.needs_address
        #: The record as an interrupted run left it, for as long as that run's token is in use.
        self._earlier: Record | None = None

    def begin(self, earlier: Record | None) -> Choice:
        """Give the first choice. A launch whose outcome is unknown is sent again just as it was."""
        self._earlier, self.rollback.resuming = earlier, earlier is not None
        # The record notes no choice if the host's settings gave only one.
        if earlier and earlier.spent_token != earlier.token and earlier.choice.market:
            if again := self.tries.nearest(earlier.choice):
                return again
            # EC2 keeps client tokens by zone, so in another zone this token would launch again.
            self._require_unlaunched(earlier)
            earlier.spent_token = earlier.token
        return self.tries.best() or self.tries.choices[0]

    def run(self, record: Record) -> Instance:
        """Give the instance. Only a host that must be spot waits, and tries its choices again."""
        first = iter([record.choice])
        return waiting.while_refused(
            lambda: self._round(record, next(first, None)),
            self.new.spec.spot_pace,
            self.tries.is_worth_a_wait,
        )

    def _round(self, record: Record, first: Choice | None) -> Instance:
        for choice in self.tries.round(first):
            try:
                return self._try(record, choice)
            except AwsError as error:
                if not self._is_definite(error):
                    raise
                self._earlier, self.rollback.resuming = None, False
                self._spend(record)
                self.tries.refused(choice, error)
                self._tell_of_refusal(choice, error)
        raise self.tries.failure()

    def _is_definite(self, error: AwsError) -> bool:
        """Tell whether an error shows that there is no room, and that the token has no instance."""
        if not error.shortage or self.rollback.in_doubt:
            return False
        earlier = self._earlier
        # The earlier run's launch may still reach EC2, and find room when it does.
        if earlier and earlier.may_land_late:
            return False
        # If EC2 refused an interface, this run never sent its launch. So the error does not show
        # what became of an earlier launch with other interfaces.
        unasked = earlier and earlier.recent and not (earlier.attempt_token or self.rollback.launch)
        return not unasked

    def _tell_of_refusal(self, choice: Choice, error: AwsError) -> None:
        name = self.new.name
        if self.tries.several:
            log.warning("EC2 has no room for %s as %s: %s.", name, choice, error.code)
        self.new.fire("no_capacity", "no capacity", name=name, choice=choice.row(), code=error.code)

    def _try(self, record: Record, choice: Choice) -> Instance:
        new, rollback, spec = self.new, self.rollback, choice.applied_to(self.new.spec)
        if record.spent_token == record.token:
            self._start_over(record, choice)
        params = self._prepare(record, spec)
        parts = list(rollback.interfaces), list(rollback.addresses)
        try:
            instance = launch.run(rollback, spec, params, alone=not self.tries.several)
        except launch.EarlierLaunch:
            if self._earlier is None:
                raise
            self._require_unlaunched(self._earlier)
            rollback.interfaces, rollback.addresses = parts
            # EC2 ties the token to other settings, yet lists no instance, so a new token is safe.
            self._spend(record)
            return self._try(record, choice)
        if not self.tries.several:
            return instance
        # EC2 can still end a pending instance for lack of room. So the record gets the id only once
        # the instance runs, and until then a killed create is resumed by its token.
        progress.phase(f"waiting for {instance.id} to run")
        return launch.await_running(self.account, instance, new.spec.address_pace)

    def _prepare(self, record: Record, spec: Spec) -> query.Params:
        """Make what comes before the launch, announce it, and give its parameters."""
        new = self.new
        resolved = request.resolve(spec, self.lookups)
        new.needs_address = self._needs_address or resolved.public_address is True
        interrupts.check()
        progress.phase(f"launching as {record.choice}" if self.tries.several else "launching")
        # A deploy's user data has a marker that is made from the token.
        deploying = scripted.launch_parameters(
            new.scripted, self.account, resolved.params, record.token
        )
        params = launch.prepare(self.rollback, spec, resolved, record.token, record.attempt_token)
        params |= deploying
        shown = new.filters["requesting"].apply(launch_event.as_stock_shows(params, new.host))
        new.fire("requesting", "requesting instance", kwargs=shown, location=self.account.region)
        if spec.spot:
            new.fire("waiting_for_spot", "waiting for spot instance")
            progress.phase("waiting for spot capacity")
        interrupts.check()
        return params

    def _require_unlaunched(self, earlier: Record) -> None:
        """Raise unless an interrupted launch, which cannot be sent again, has come to nothing."""
        if instances.launched_with(self.account, earlier.token):
            raise launch.EarlierLaunch.sent_to(self.account)
        if earlier.recent:
            raise launch.EarlierLaunch(
                f"An interrupted run may have already launched this host in {self.account}, "
                f"with other settings. Try again within {LAG - earlier.age:.0f} s."
            )

    def _spend(self, record: Record) -> None:
        """Record that the token has no instance, before any of its parts is removed."""
        record.spent_token = record.token
        self.master.records.write(record)

    def _start_over(self, record: Record, choice: Choice) -> None:
        """Remove what was made with a spent token, and then record the next try."""
        with interrupts.held():
            if self._earlier:
                launch.reclaim(self.rollback, record.token)
            self.rollback.start_over()
            self._earlier = None
            record.token, record.attempt_token = self.master.new_token(), self.master.new_token()
            record.choice, record.spent_token, record.launched_at = choice, None, time.time()
            self.master.records.write(record)
