"""Runs Salt's commands in forks of a process that has already imported Salt and botocore.

Imports and AWS's service models are most of what a command costs. Each fork still runs the real
script in a process of its own, with its own loader, signals and exit status.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pathlib
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import threading

_PROGRAMS = ("salt-call", "salt-cloud", "salt-run")
#: Read when they are needed. Any other variable might be read as Python starts, or by an import.
_LATE_VARIABLES = (
    *("AWS_", "BOTO_", "EC2_", "MOTO_", "PYTEST_", "SALT_"),
    *("NO_PROXY", "no_proxy", "PATH"),
)
_MODULES = (
    *("salt.cli.call", "salt.cli.run", "salt.cloud.cli", "salt.runner", "salt.scripts"),
    *("salt.state", "salt.transport.tcp", "salt.transport.zeromq", "salt.utils.aws"),
    # What the modules that Salt's loader runs for every command import in their turn.
    *("salt.cloud.libcloudfuncs", "salt.grains.extra", "salt.modules.network", "salt.netapi"),
    *("salt.modules.saltutil", "salt.utils.dns", "salt.utils.napalm", "salt.utils.vault"),
    *("salt.utils.vmware", "Cryptodome.Cipher.PKCS1_v1_5", "Cryptodome.PublicKey.RSA"),
    *("pytest", "saltfactories", "xmlrpc.client"),
)
#: Not saltcore/, which must be imported in the command that it hooks, nor what imports it.
_OUR_PACKAGES = (
    *("config", "deploy", "ec2", "fleet", "functions", "hosts", "identity", "lifecycle"),
    *("master", "reconcile", "runtime", "upkeep"),
)
_TIMEOUT = 300


def _early(environment):
    return {k: v for k, v in environment.items() if not k.startswith(_LATE_VARIABLES)}


class ForkServer(contextlib.AbstractContextManager):
    """Serves one command at a time. It starts on first use."""

    def __init__(self):
        self._process, self._environment = None, _early(os.environ)
        self._busy = threading.Lock()
        self._owner = os.getpid()

    def __exit__(self, *_):
        if self._process:
            with self._process:
                self._process.kill()

    def run(self, command, environment):
        """Give the exit status, stdout and stderr, or None if the command needs a new Python."""
        if os.path.basename(command[0]) not in _PROGRAMS or os.getpid() != self._owner:
            return None
        if _early(environment) != self._environment or not self._busy.acquire(blocking=False):
            return None
        try:
            if not self._process:
                self._start(environment)
            return self._fork(command, environment)
        finally:
            self._busy.release()

    def _start(self, environment):
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"import runpy; runpy.run_path({__file__!r})['serve']()"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _fork(self, command, environment):
        with tempfile.TemporaryDirectory() as folder:
            outputs = [pathlib.Path(folder, name) for name in ("stdout", "stderr")]
            os.umask(umask := os.umask(0o022))
            request = [command, environment, os.getcwd(), umask, outputs]
            print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
            pid = int(self._process.stdout.readline())
            watchdog = threading.Timer(_TIMEOUT, os.killpg, (pid, signal.SIGKILL))
            watchdog.start()
            try:
                status = int(self._process.stdout.readline())
                hung = watchdog.finished.is_set()
            except BaseException:
                os.killpg(pid, signal.SIGKILL)
                raise
            finally:
                watchdog.cancel()
            stdout, stderr = (path.read_text("utf-8", "replace") for path in outputs)
        if hung:
            raise TimeoutError(f"{command!r} hung:\n{stdout}{stderr}")
        return status, stdout, stderr


def serve():
    """Answer each request on stdin with a pid, and then with that process's exit status."""
    del sys.path[0]  # The working directory, which a script does not have on its path.
    statuses = []
    atexit.register(_leave, statuses)  # The first to be registered is the last to run.
    _warm_up()
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            try:
                return _become(*json.loads(line))
            except SystemExit as ending:
                statuses.append(ending.code or 0)
                raise
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    return None


def _leave(statuses):
    """End a fork without taking its modules apart, which would copy every page that it shares."""
    if statuses and isinstance(statuses[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


def _warm_up():
    import botocore.loaders
    import botocore.session
    import salt.utils.entrypoints

    runpy.run_path(str(pathlib.Path(__file__).with_name("shortcuts.py")))["install"]()
    for name in _OUR_PACKAGES:
        package = importlib.import_module(f"saltext_ec2xacct.{name}")
        for module in pkgutil.iter_modules(package.__path__):
            if not module.name.startswith("_"):
                importlib.import_module(f"{package.__name__}.{module.name}")
    for name in _MODULES:
        with contextlib.suppress(ImportError):  # Salt's releases differ in what they have.
            importlib.import_module(name)
    files, loader = botocore.loaders.JSONFileLoader, botocore.loaders.Loader
    files.load_file = staticmethod(functools.cache(files().load_file))
    loader.list_available_services = staticmethod(loader().list_available_services)
    session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    for service in ("ec2", "sts"):
        client = session.create_client(
            service, "us-east-1", aws_access_key_id="-", aws_secret_access_key="-"
        )
        client.meta.service_model.shape_for_error_code("-")  # Which reads every shape.
    salt.utils.entrypoints.iter_entry_points("salt.loader")
    # Or each fork's first collection would copy every page.
    gc.collect()
    gc.freeze()


def _become(command, environment, folder, umask, outputs):
    os.setsid()
    for descriptor, path in enumerate([os.devnull, *outputs]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[:] = command
    runpy.run_path(command[0], run_name="__main__")
