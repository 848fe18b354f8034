"""``ec2xacct-sandbox demo``: real commands on the example, each result cut down to a table."""

import shlex
import textwrap
from collections.abc import Iterable
from collections.abc import Sequence

from saltext_ec2xacct import text
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.sandbox import rehearsal
from saltext_ec2xacct.sandbox.salt import EXAMPLE
from saltext_ec2xacct.sandbox.salt import Result
from saltext_ec2xacct.sandbox.salt import SaltSandbox

_MAP = "web.map"
_INDENT = "   "
_DEBIAN = "136693071363"
_LATER = "2099-01-01T00:00:00.000Z"


def run(scratch: SaltSandbox) -> int:
    """Take the steps. The caller follows them with the table of calls."""
    demo = _Demo(scratch)
    print(
        "One Salt master and three AWS accounts, imitated on this machine. The commands are real."
    )
    demo.plan()
    demo.launch()
    demo.refuse_to_guess()
    demo.correct_drift()
    demo.roll()
    print(
        "\n6. Each call landed in its host's account. The master's own only assumed roles.",
        flush=True,
    )
    return 0


class _Demo:
    def __init__(self, scratch: SaltSandbox) -> None:
        self._scratch, self._aws = scratch, scratch.aws
        self._environment = rehearsal.prepare(EXAMPLE, scratch)

    def plan(self) -> None:
        result = self._step(
            "1. Plan a map. Nothing is changed.", f"salt-run ec2xacct.plan map={_MAP}"
        )
        keys = ("name", "status", "provider", "account_id", "region", "size")
        rows = ([host[key] for key in keys] for host in result.json["hosts"])
        _table(("HOST", "PLAN", "PROVIDER", "ACCOUNT", "REGION", "SIZE"), rows)

    def launch(self) -> None:
        title = "2. Launch it in three accounts at once, each through its own role."
        hosts = self._step(title, f"salt-cloud -y -P -m {_MAP}").json
        rows = (
            (
                name,
                host["instanceId"],
                host["networkInterfaceSet"]["item"]["ownerId"],
                host["placement"]["availabilityZone"],
            )
            for name, host in sorted(hosts.items())
        )
        _table(("HOST", "INSTANCE", "ACCOUNT", "ZONE"), rows)

    def refuse_to_guess(self) -> None:
        self._aws.add_instance("111111111111", "web-prod-1")
        title = (
            "3. Someone in dev names an instance web-prod-1 too. A destroy will not guess which."
        )
        result = self._step(title, "salt-cloud -y -d web-prod-1", status=1)
        # Each command that it suggests gets a line of its own, to fit the screen.
        message = result.output.strip().replace(": salt-cloud", ":\n    salt-cloud")
        print(textwrap.indent(message, _INDENT))

    def correct_drift(self) -> None:
        (stage,) = self._aws.instances("222222222222")
        ec2 = self._aws.client("ec2", stage.account, stage.region)
        ec2.create_tags(Resources=[stage.id], Tags=[{"Key": "team", "Value": "nobody"}])
        ec2.stop_instances(InstanceIds=[stage.id])
        ec2.modify_instance_attribute(InstanceId=stage.id, InstanceType={"Value": "t3.2xlarge"})
        ec2.start_instances(InstanceIds=[stage.id])
        title = f"4. Someone retags and enlarges {stage.name} by hand. Apply puts it back."
        result = self._step(title, f"salt-run ec2xacct.apply map={_MAP} allow_stop=True")
        rows = (
            (host["name"], host["status"], change["setting"], change["old"], change["new"])
            for host in result.json["hosts"]
            for change in host["applied"]
        )
        _table(("HOST", "RESULT", "SETTING", "WAS", "IS"), rows)

    def roll(self) -> None:
        self._aws.add_image("debian-12-amd64-next", _DEBIAN, public=True, created=_LATER)
        title = "5. A new image is out. Each old host is ended only once its successor is well."
        line = f"salt-run ec2xacct.apply map={_MAP} replace=web-prod-1,web-prod-2"
        rows = (
            (host["name"], host["status"], host["replacement"]["old_id"], host["id"], host["image"])
            for host in self._step(title, line).json["hosts"]
            if host["replacement"]
        )
        _table(("HOST", "RESULT", "WAS", "IS", "IMAGE"), rows)

    def _step(self, title: str, line: str, status: int = 0) -> Result:
        print(f"\n{title}\n{_INDENT}$ {line}", flush=True)
        words = (word.replace(_MAP, str(EXAMPLE / _MAP)) for word in shlex.split(line))
        result = self._scratch.run(*words, "--out=json", env=self._environment)
        if result.returncode != status:
            raise Failure(f"That command exited {result.returncode}:\n{result.output}")
        return result


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for line in text.table([headings, *rows]):
        print(_INDENT + line)
