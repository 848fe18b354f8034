"""Fails each AWS call of a command in turn, among things that the command must leave alone.

The seed gives each call one kind of fault, of one length. SWEEP_SEED=all tries every pair.
"""

import collections
import itertools
import multiprocessing
import os
import random
import signal

from salt.exceptions import SaltCloudSystemExit

from tests.support.fleet import PROD
from tests.support.safety import accept
from tests.support.safety import make_full
from tests.support.safety import resources
from tests.support.sampling import SEED
from tests.support.sampling import WHOLE
from tests.support.sampling import some

HOWS = ["refuse", "500", "drop"]
#: One attempt; one call with all its retries; every later such call; every later call of any kind.
LENGTHS = ["attempt", "call", "action", "outage"]


class Sweep:
    def __init__(self, fleet, caplog):
        self.fleet, self.aws, self.caplog = fleet, fleet.aws, caplog
        self._numbers = itertools.count()
        self.aws.habits.launch_limit = None
        self.aws.add_image("base", PROD)
        # The first provider, in another account, is where a call that lost its way would go.
        del fleet.providers["stage"], fleet.profiles["stage-web"]
        fleet.provider("prod", release_eips_on_destroy=True)
        subnet = make_full(fleet)
        fleet.profile("prod-web", image="base", ssm_document="join", wait_for_ip_timeout=20)
        fleet.salt.configure("cloud", ec2_concurrency=1)
        self.subnet, self.bystanders = subnet, set()

    def new_name(self):
        return f"web{next(self._numbers)}"

    def with_bystanders(self, name):
        """Accepts keys of like names, and has the next launch's boot script attach things."""
        ec2, subnet = self.aws.client("ec2", PROD), self.subnet
        volume = ec2.create_volume(Size=500, AvailabilityZone=subnet["AvailabilityZone"])[
            "VolumeId"
        ]
        created = ec2.create_network_interface(SubnetId=subnet["SubnetId"])["NetworkInterface"]
        interface = {"NetworkInterfaceId": created["NetworkInterfaceId"]}
        address = ec2.allocate_address()["AllocationId"]
        ec2.associate_address(AllocationId=address, **interface)
        self.bystanders = {volume, created["NetworkInterfaceId"], address}
        accept(self.fleet, f"{name}.other", f"{name}0x")

        def boot():
            for instance in self.aws.instances(PROD):
                ec2.attach_volume(VolumeId=volume, InstanceId=instance.id, Device="/dev/sdz")
                ec2.attach_network_interface(InstanceId=instance.id, DeviceIndex=1, **interface)

        self.aws.after("RunInstances", boot)
        return name

    def left(self, name):
        """What is in the account beside the bystanders, all of which must have survived."""
        found = resources(self.aws, PROD)
        assert self.bystanders <= found
        assert {f"{name}.other", f"{name}0x"} <= set(self.fleet.salt.accepted_keys())
        return found - self.bystanders

    def new_host(self):
        self.empty_account()
        self.create(name := self.with_bystanders(self.new_name()))
        accept(self.fleet, name)
        return name

    def signalled(self, command, name, call, number):
        """Runs the command in a process that gets this signal once the call is carried out."""
        action, account, skip = call
        self.begin()
        run = multiprocessing.get_context("fork").Process(target=command, args=(name,))
        self.aws.after(action, lambda: os.kill(run.pid, number), skip).account = account
        run.start()
        run.join()
        assert run.exitcode == (-number if number == signal.SIGKILL else 1), action

    def create(self, name):
        return self.fleet.client().profile("prod-web", [name])

    def destroy(self, name):
        return self.fleet.client().destroy([name])

    def begin(self):
        """A new session name has the role assumed again, so that STS is swept too."""
        self.fleet.provider("prod", role_session_name=f"sweep{next(self._numbers)}")
        self.aws.clear_trail()
        self.caplog.clear()

    def calls_of(self, command, name):
        """Each call of a run that goes well, as its action, account and place among its like."""
        self.begin()
        command(name)
        seen = collections.defaultdict(itertools.count)
        return [(c.action, c.account, next(seen[c.action, c.account])) for c in self.aws.calls()]

    def under_fault(self, command, name, call, how, length):
        """Whether the command raised, and all that it told the operator."""
        action, account, skip = call
        self.begin()
        times = {"attempt": 1, "call": 3}.get(length)
        fault = self.aws.fail(action, how, account, times=times, skip=skip)
        self.aws._world.faults.reverse()  # Only the first that matches strikes, so not the boot.
        if length == "outage":
            fault.callback = lambda: self.aws.fail("*", how)
        try:
            raised, said = False, str(command(name))
        except SaltCloudSystemExit as error:
            raised, said = True, str(error)
        self.aws.clear_faults()
        assert fault.hits
        assert "-l debug shows where" not in said + self.caplog.text
        assert "Traceback" not in self.caplog.text
        elsewhere = {(c.service, c.action) for c in self.aws.calls() if c.account != PROD}
        assert elsewhere <= {
            ("ec2", "DescribeInstances"),
            ("sts", "AssumeRole"),
            ("sts", "GetCallerIdentity"),
        }
        return raised, said + self.caplog.text

    def named(self, name):
        return [one for one in self.aws.instances(live=False) if one.name == name]

    def unreported(self, left, said):
        """What is told of neither by its id, nor by its instance, nor by a token to look up."""
        ec2, hidden = self.aws.client("ec2", PROD), set(left)
        for reservation in ec2.describe_instances()["Reservations"]:
            for instance in reservation["Instances"]:
                doubted = f"an instance with client token {instance['ClientToken']}" in said
                if instance["InstanceId"] in left and (doubted or instance["InstanceId"] in said):
                    disks = (disk["Ebs"] for disk in instance["BlockDeviceMappings"])
                    hidden -= {disk["VolumeId"] for disk in disks if disk["DeleteOnTermination"]}
                    hidden.discard(instance["InstanceId"])
        for address in ec2.describe_addresses()["Addresses"]:
            if any(f"={tag['Value']}," in said for tag in address.get("Tags", ())):
                hidden.discard(address["AllocationId"])
        tokens = {"eni": "CreateNetworkInterface", "vol": "CreateVolume"}
        for kind, action in tokens.items():
            if any(
                f"token {call.params['ClientToken']}," in said for call in self.aws.calls(action)
            ):
                doubted = sorted(one for one in hidden if one.startswith(kind) and one not in said)
                hidden -= set(doubted[:1])
        return {one for one in hidden if one not in said}

    def empty_account(self):
        """moto slows down as an account fills."""
        store = self.aws._job(PROD, "us-east-1").store
        for held in (store.reservations, store.enis, store.volumes, store.addresses):
            held.clear()


def cases(calls, how):
    """Give the calls that are dealt to this kind of fault, each with the length of its fault."""
    chance = random.Random(f"{SEED} {how}")
    turn = random.Random(SEED).sample(HOWS, len(HOWS)).index(how)
    for call in calls if WHOLE else calls[turn :: len(HOWS)]:
        for length in LENGTHS if WHOLE else [chance.choice(LENGTHS)]:
            print(f"Failing {call} with {how} for the length of one {length}.")
            yield call, length


def changes_and_some_reads(calls, salt, reads=2):
    """Give each call that changes something, and a few others, which ``salt`` chooses."""
    others = [call for call in calls if call[0].startswith(("AssumeRole", "Describe", "Get"))]
    taken = some(others, reads, salt)
    return [call for call in calls if call not in others or call in taken]
