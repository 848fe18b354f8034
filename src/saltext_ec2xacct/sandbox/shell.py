"""``ec2xacct-sandbox shell``: a shell whose Salt commands and AWS CLI reach only the sandbox."""

import configparser
import contextlib
import io
import logging
import os
import pathlib
import shlex
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from collections.abc import Iterator

import yaml

from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.sandbox import organization
from saltext_ec2xacct.sandbox import rehearsal
from saltext_ec2xacct.sandbox import shim
from saltext_ec2xacct.sandbox.accounts import Accounts
from saltext_ec2xacct.sandbox.salt import EXAMPLE
from saltext_ec2xacct.sandbox.salt import SaltSandbox

_BANNER = """\
This shell's AWS is an imitation, which lasts until you exit. salt-cloud, salt-run, salt-call
and aws reach nothing else. You are in {folder}, which stands for /etc/salt.
Other commands, and redirections, still act on this machine.

Try: {suggestion}
"""
_SUGGESTIONS = {
    None: "aws organizations list-accounts",
    EXAMPLE: "salt-run ec2xacct.plan map=web.map",
}
_DEPLOY_NOTE = "  # The sandbox turns this on while no profile would deploy over SSH."
#: The host name of the second master, which has the same cloud files and its own keys.
_SECOND = "salt2"
_PATHS_FILE = "cloud.conf.d/sandbox.conf"
_SALT_PROGRAMS = ("salt-call", "salt-cloud", "salt-key", "salt-run")
_WITHHELD = {
    "salt": "the sandbox has no minions. Use salt-call.",
    "salt-ssh": "the sandbox's hosts have loopback addresses, so it would log in to this machine.",
    "sudo": "it would leave the sandbox. Run the command without it.",
}
#: The organisation of the manual, whose accounts are also the example's.
_ORGANIZATION = {
    "Development": {"111111111111": "Shop Dev"},
    "Workloads/Test": {"222222222222": "Shop Test"},
    "Workloads/Prod": {"333333333333": "Shop Prod"},
}
_WORKLOADS_ID = "ou-ab12-34cd56ef"


def run(scratch: SaltSandbox, source: pathlib.Path | None) -> int:
    """Run the shell on a copy of ``source``, or on no providers, and give its exit status."""
    accounts = Accounts(scratch)
    _configure(scratch, source, accounts)
    members = _build_organization(scratch, accounts, own=source not in (None, EXAMPLE))

    with SaltSandbox(scratch.aws, scratch.root / _SECOND) as second:
        return _run_shell(scratch, second, source, accounts, members)


def _run_shell(
    scratch: SaltSandbox,
    second: SaltSandbox,
    source: pathlib.Path | None,
    accounts: Accounts,
    members: list[str],
) -> int:
    _set_paths(second)
    shutil.copy(scratch.pki_dir / "master.pub", second.pki_dir)

    def refresh() -> None:
        # The command that is about to run will itself say what is wrong with the files.
        with _salt_silenced(), contextlib.suppress(Failure, OSError, UnicodeError):
            cloud = CloudFiles(scratch.config_dir)
            accounts.make(cloud)
            _allow_deploy(scratch.config_dir / "cloud", not rehearsal.needs_login(cloud))
        _share_cloud_files(scratch, second)
        for master in (scratch, second):
            _write_cli_profiles(master, accounts, members)

    with _serving(refresh) as address:
        shims = _write_shims(scratch, address)
        _write_ssh(scratch, second, _write_shims(second, address))
        environment = scratch.environment() | accounts.environment()
        environment |= {
            "HISTFILE": str(scratch.root / "history"),
            "PATH": os.pathsep.join([str(shims), *os.get_exec_path()]),
            "PS1": "(sandbox) $ ",
            "SALT_CONFIG_DIR": str(scratch.config_dir),
        }
        # A start-up file could bring back real credentials, or put the real commands first.
        for name in ("BASH_ENV", "ENV", "PROMPT_COMMAND"):
            environment.pop(name, None)
        command = ["bash", "--noprofile", "--norc"] if shutil.which("bash") else ["sh"]
        suggestion = _SUGGESTIONS.get(source, "salt-run ec2xacct.preflight")
        print(_BANNER.format(folder=scratch.config_dir, suggestion=suggestion), file=sys.stderr)
        return subprocess.call(command, env=environment, cwd=scratch.config_dir)


def _configure(scratch: SaltSandbox, source: pathlib.Path | None, accounts: Accounts) -> None:
    for folder in ("cloud.maps.d", "cloud.profiles.d", "cloud.providers.d", "../states"):
        (scratch.config_dir / folder).mkdir()
    rehearsal.pretend_ready(scratch)
    if source == EXAMPLE:
        shutil.copytree(source, scratch.config_dir, dirs_exist_ok=True)
        accounts.make(CloudFiles(scratch.config_dir))
    elif source:
        accounts.make(rehearsal.copy(source, scratch))
        for pattern in ("*.map", "cloud.maps*/**/*"):
            for path in filter(pathlib.Path.is_file, source.glob(pattern)):
                scratch.write(str(path.relative_to(source)), path.read_bytes())
    main = yaml.safe_load((scratch.config_dir / "cloud").read_bytes())
    del main["deploy"]
    scratch.write("cloud", f"{yaml.safe_dump(main)}deploy: False{_DEPLOY_NOTE}\n")
    _set_paths(scratch)


def _set_paths(scratch: SaltSandbox) -> None:
    """Put a master's paths in a file of their own, so that they hold with any main file."""
    main = yaml.safe_load((scratch.config_dir / "cloud").read_bytes())
    paths = ("cachedir", "pki_dir", "root_dir", "sock_dir")
    scratch.write(_PATHS_FILE, {key: main[key] for key in paths})


def _share_cloud_files(first: SaltSandbox, second: SaltSandbox) -> None:
    """Link the first master's cloud files and maps, as they now are, into the second's folder."""

    def shared(master: SaltSandbox) -> set[str]:
        folder = master.config_dir
        found = (*folder.glob("cloud*"), *folder.glob("cloud.conf.d/*"), *folder.glob("*.map"))
        return {str(path.relative_to(folder)) for path in found} - {"cloud.conf.d", _PATHS_FILE}

    wanted = shared(first)
    for name in wanted | shared(second):
        link = second.config_dir / name
        if not (name in wanted and link.is_symlink()):
            link.unlink(missing_ok=True)
            if name in wanted:
                link.symlink_to(first.config_dir / name)


def _write_ssh(scratch: SaltSandbox, second: SaltSandbox, shims: pathlib.Path) -> None:
    """Write an ``ssh`` that runs a command as the second master, and reaches nothing else."""
    own = {key: text for key, text in second.environment().items() if key.startswith("SALT_")}
    own["SALT_CONFIG_DIR"] = str(second.config_dir)
    refusal = f"Error: the only ssh here is: ssh {_SECOND} COMMAND"
    lines = [
        "#!/bin/sh",
        f'[ "$1" = {_SECOND} ] && [ $# -gt 1 ] || {{ echo {shlex.quote(refusal)} >&2; exit 1; }}',
        f"shift; cd {shlex.quote(str(second.config_dir))} || exit",
        f'export PATH={shlex.quote(str(shims))}:"$PATH"',
        *(f"export {key}={shlex.quote(text)}" for key, text in own.items()),
        'exec sh -c "$*"',
    ]
    scratch.write("../bin/ssh", "\n".join([*lines, ""])).chmod(0o700)


def _allow_deploy(main: pathlib.Path, allowed: bool) -> None:
    """Set our own ``deploy`` line in the main cloud file, unless the user has rewritten it."""
    old, new = (f"deploy: {value}{_DEPLOY_NOTE}" for value in (not allowed, allowed))
    text = main.read_text(encoding="utf-8")
    if old in text:
        _replace(main, text.replace(old, new))


def _build_organization(scratch: SaltSandbox, accounts: Accounts, own: bool) -> list[str]:
    """Build the organisation, and give its accounts with the management account first."""
    reached = accounts.reached
    # The manual's source provider is a disabled one in the management account.
    disabled = (place.account for place in reached.values() if not place.enabled)
    management = next(disabled, scratch.aws.master_account)
    named = {place.account: alias for alias, place in reversed(reached.items())}
    named.pop(management, None)
    layout = {"Workloads": named} if own and named else _ORGANIZATION
    units = scratch.aws.add_organization(layout, management)
    organization.change_unit_id(management, units["Workloads"], _WORKLOADS_ID)
    return [management, *(account for members in layout.values() for account in members)]


def _write_cli_profiles(scratch: SaltSandbox, accounts: Accounts, members: list[str]) -> None:
    """Give the AWS CLI an administrator's profile for each account, and for each provider."""
    places = {f"profile {account}": (account, "us-east-1") for account in members}
    for alias, place in accounts.reached.items():
        places[f"profile {shlex.quote(alias)}"] = place.account, place.region
    places["default"] = members[0], "us-east-1"
    profiles = configparser.ConfigParser(interpolation=None)
    for section, (account, region) in places.items():
        keys = accounts.administrator(account)
        profiles[section] = {
            "aws_access_key_id": keys.id,
            "aws_secret_access_key": keys.key,
            "region": region,
        }
    text = io.StringIO()
    profiles.write(text)
    _replace(scratch.root / shim.AWS_CLI_CONFIG, text.getvalue())


def _replace(path: pathlib.Path, text: str) -> None:
    """Replace a file in one step, since a command in the background may be reading it."""
    draft = path.with_suffix(".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _write_shims(scratch: SaltSandbox, address: str) -> pathlib.Path:
    """Write the commands that hide the real ones, and give their folder."""
    # After pip install --user, Salt's commands are found only through the PATH.
    names = [*(scratch.command(name)[0] for name in _SALT_PROGRAMS), "aws"]
    programs = filter(None, map(shutil.which, names))
    start = [sys.executable, "-m", shim.__name__, str(scratch.root), address]
    scripts = {
        os.path.basename(path): f'exec {shlex.join([*start, path])} "$@"' for path in programs
    }
    for name, reason in _WITHHELD.items():
        scripts[name] = f"echo {shlex.quote(f'Error: no {name} here: {reason}')} >&2; exit 1"
    for name, script in scripts.items():
        scratch.write(f"../bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o700)
    return scratch.root / "bin"


@contextlib.contextmanager
def _serving(callback: Callable[[], None]) -> Iterator[str]:
    """Give the path of a socket. Each connection is closed once the callback has run."""
    with tempfile.TemporaryDirectory() as folder:
        address = os.path.join(folder, "socket")

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                callback()

        with socketserver.UnixStreamServer(address, Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield address
            finally:
                server.shutdown()


@contextlib.contextmanager
def _salt_silenced() -> Iterator[None]:
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
