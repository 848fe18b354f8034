"""Our script beside the user's own user data, as cloud-init's own parser reads the two."""

import gzip
import os
import pathlib
import pickle
import random
import subprocess
import sys
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest

from saltext_ec2xacct.deploy import host_script
from saltext_ec2xacct.errors import ConfigError
from tests.support.deploying import AWKWARD
from tests.support.deploying import settings_of
from tests.support.guest import require

#: Debian's package, unpacked and not installed.
UNPACKED = os.environ.get("CLOUD_INIT_ROOT") or pathlib.Path(__file__).parents[3] / ".cloud-init"
PARSE = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
from cloudinit import handlers, helpers, user_data

def parts(blob):
    found = []
    message = user_data.UserDataProcessor(helpers.Paths({})).process(blob)
    note = lambda _, name, content, headers: found.append((name, headers["Content-Type"], content))
    handlers.walk(message, note, None)
    return found

pickle.dump([parts(blob) for blob in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
SHELL, CONFIG = "#!/bin/sh\necho 'déjà vu' €\n", "#cloud-config\nruncmd: [ls]\n"


def mime(*parts):
    return MIMEMultipart(_subparts=parts).as_bytes()


MIME = mime(MIMEText(SHELL, "x-shellscript", "utf-8"), MIMEText(CONFIG, "cloud-config"))
OWN = {
    "shell": SHELL.encode(),
    "no last newline": b"#!/bin/sh\ntrue",
    "carriage returns": b"#!/bin/sh\r\nprintf '\r'\r\n",
    "long line": b"#!/bin/sh\n: " + b"x" * 3000 + b"\n\n\n--\nFrom here\n",
    "gzipped to fit": b"#!/bin/sh\n" + b"echo again\n" * 1400,
    "binary payload": b"#!/bin/sh\nexit\n" + bytes(range(256)),
    "cloud-config": CONFIG.encode(),
    "indented cloud-config": b"\n " + CONFIG.encode(),
    "jinja": b"## template: jinja\n#cloud-config\nhostname: {{ v1.instance_id }}\n",
    "boothook": b"#cloud-boothook\ntrue\n",
    "archive": b"#cloud-config-archive\n- '#!/bin/sh'\n- 'runcmd: [ls]'\n",
    "mime": MIME,
    "mime with CRLF": MIME.replace(b"\n", b"\r\n"),
    "mime of one part": MIMEText(CONFIG, "cloud-config").as_bytes(),
    "mime with gzip inside": mime(MIMEApplication(gzip.compress(CONFIG.encode()), "x-gzip")),
    "gzip": gzip.compress(SHELL.encode()),
    "gzipped mime": gzip.compress(MIME),
}


def script():
    return host_script.for_host(settings_of(script_env={"NOTE": AWKWARD}), "one")


def joined(own):
    return host_script.as_user_data(settings_of(), script(), own)


@pytest.fixture(scope="module")
def parsed():
    """Each kind's parts, alone and with our script."""
    library = pathlib.Path(UNPACKED, "usr/lib/python3/dist-packages")
    require(library.is_dir(), f"cloud-init's package, unpacked in {UNPACKED}")
    blobs = [*OWN.values(), *(joined(o) for o in OWN.values())]
    blobs.append(joined(None))
    command = [sys.executable, "-c", PARSE, library]
    ended = subprocess.run(command, input=pickle.dumps(blobs), stdout=subprocess.PIPE, check=True)
    *parts, ours = pickle.loads(ended.stdout)
    return dict(zip(OWN, zip(parts, parts[len(OWN) :], strict=False), strict=True)) | {None: ours}


@pytest.mark.parametrize("kind", OWN)
def test_cloud_init_finds_the_users_parts_unchanged_and_then_ours(parsed, kind):
    alone, (*theirs, hook, ours) = parsed[kind]

    assert theirs == alone
    assert not {"text/plain", "text/x-not-multipart"} & {part[1] for part in theirs}
    assert hook[1] == "text/cloud-boothook"
    assert ours[1:] == ("text/x-shellscript", script())
    assert ours[0] > max("runcmd", *(part[0] for part in theirs))


def test_cloud_init_finds_our_script_alone(parsed):
    hook, ours = parsed[None]

    assert hook[2].startswith("#cloud-boothook\n#!/bin/sh\n")
    assert ours == ("zz-ec2xacct", "text/x-shellscript", script())


def test_the_same_parts_give_the_same_bytes_at_any_time(monkeypatch):
    first = joined(OWN["gzipped to fit"])
    monkeypatch.setattr(gzip.time, "time", lambda: 1e9)

    assert joined(OWN["gzipped to fit"]) == first
    assert len(first) <= 16384


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (b"#!/bin/sh\n" + random.Random(0).randbytes(15000), "even when gzipped, and EC2 allows"),
        (b"<powershell>dir</powershell>", "only user data that is for cloud-init"),
        (b'{"ignition": {}}', "only user data that is for cloud-init"),
        (OWN["gzip"][:-9], "damaged gzip"),
    ],
    ids=["too large", "windows", "ignition", "cut short"],
)
def test_user_data_that_cannot_be_joined_is_refused(own, message):
    with pytest.raises(ConfigError, match=message):
        host_script.check_size(settings_of(), own)
