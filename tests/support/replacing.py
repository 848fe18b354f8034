"""What the tests of replacing share: minions that need no daemon, and a host's belongings."""

import itertools
import os

from saltext_ec2xacct.deploy import calls
from saltext_ec2xacct.deploy import minion
from saltext_ec2xacct.sandbox import guests
from tests.support.deploying import public_key
from tests.support.fleet import PROD
from tests.support.safety import keys

MINION = {"deploy": True, "deploy_method": "userdata", "keysize": 2048}
MINION |= {"minion": {"master": "127.0.0.1"}, "health_check": ["state.apply"], "health_timeout": 2}


class Minions:
    """Stands in for the master's bus. An id is answered by a running instance with its key."""

    def __init__(self, fleet, monkeypatch):
        self.fleet, self.guest = fleet, fleet.aws.habits.guest
        self._ec2, self._pid = fleet.aws.client("ec2", PROD), os.getpid()
        #: Each call that reached a minion, as its instance's id, the function and the arguments.
        self.ran = []
        #: The images on which ``state.apply`` fails, and the instances whose minion is dead.
        self.bad_images, self.dead = set(), set()
        self.results = {}
        (fleet.salt.pki_dir / "master.pub").write_text(public_key("master"))
        # Making a key takes long, so the tests share a few.
        monkeypatch.setattr(guests, "new_public_key", self._unused_key)
        monkeypatch.setattr(minion, "master_is_running", lambda _: True)
        monkeypatch.setattr(minion, "answers", lambda _, minion_id: bool(self.answering(minion_id)))
        monkeypatch.setattr(calls, "send", self._send)

    def _unused_key(self):
        live = {one.id for one in self.fleet.aws.instances()}
        taken = [key for one, key in self.guest.public_keys.items() if one in live]
        return next(key for key in map(_key, itertools.count()) if key not in taken)

    def _running(self, minion_id):
        """Ask the sandbox over its socket, since a forked worker has only a copy of its memory."""
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._ec2.close()
        key = "".join(keys(self.fleet).get(minion_id, "").splitlines()[1:-1])
        running = [{"Name": "instance-state-name", "Values": ["running"]}]
        for reservation in self._ec2.describe_instances(Filters=running)["Reservations"]:
            for instance in reservation["Instances"] if key else ():
                own = instance["InstanceId"]
                console = self._ec2.get_console_output(InstanceId=own, Latest=True)
                if own not in self.dead and key in console.get("Output", ""):
                    return instance
        return None

    def answering(self, minion_id):
        """The id of the instance that answers as this minion, if one does."""
        return (self._running(minion_id) or {}).get("InstanceId")

    def _send(self, _config, minion_id, call, _deadline):
        if not (instance := self._running(minion_id)):
            return {}
        self.ran.append((instance["InstanceId"], call.function, *call.arguments))
        failed = call.function == "state.apply" and instance["ImageId"] in self.bad_images
        ret = self.results.get(call.function, True)
        return {"ret": ret, "retcode": 2 if failed else 0, "jid": "20300131120000000000"}


_real_new_key, _keys = guests.new_public_key, {}


def _key(number):
    if number not in _keys:
        _keys[number] = _real_new_key()
    return _keys[number]


def live(fleet, name):
    """EC2's description of the one live instance of a name."""
    (found,) = (one for one in fleet.aws.instances(PROD) if one.name == name)
    reply = fleet.aws.client("ec2", PROD).describe_instances(InstanceIds=[found.id])
    return reply["Reservations"][0]["Instances"][0]


def belongings(instance):
    """What must be the same on a successor: each part's place, id and ending, and its address."""
    disks = {
        disk["DeviceName"]: (disk["Ebs"]["VolumeId"], disk["Ebs"]["DeleteOnTermination"])
        for disk in instance["BlockDeviceMappings"]
        if disk["DeviceName"] != instance["RootDeviceName"]
    }
    further = {
        held["DeviceIndex"]: (one["NetworkInterfaceId"], held["DeleteOnTermination"])
        for one in instance["NetworkInterfaces"]
        if (held := one["Attachment"])["DeviceIndex"]
    }
    return disks | further | {"address": instance.get("PublicIpAddress")}


def snapshots(fleet):
    """The ids of the snapshots that replacements have left."""
    marked = [{"Name": "tag-key", "Values": ["saltext-ec2xacct:made-for"]}]
    found = fleet.aws.client("ec2", PROD).describe_snapshots(Filters=marked)["Snapshots"]
    return [snapshot["SnapshotId"] for snapshot in found]
