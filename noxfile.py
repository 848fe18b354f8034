"""Run through scripts/test, which installs nox. CONTRIBUTING.md describes the sessions.

Arguments after ``--`` go to pytest. Paths among them replace the session's own choice of tests.
"""

import configparser
import functools
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

import nox

nox.options.default_venv_backend = "uv"
nox.options.download_python = "never"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["usual"]

# Without cached bytecode, each of some thousand processes would compile Salt anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = pathlib.Path(__file__).parent
CORES = os.cpu_count() or 1
APT_FAILED = 100
#: With floors, or uv can fall back to a release that declares no dependencies, such as 3007.14.
SALTS = {"3006": "salt~=3006.29", "3007": "salt~=3007.16", "3008": "salt~=3008.4"}
#: The last Salt with a stock EC2 driver to compare with.
STOCK = SALTS["3007"]

LIFE_CYCLE = (
    "tests/functional/lifecycle/test_life_cycle.py::test_a_map_is_made_once_listed_and_removed"
)
#: How the extension gets into Salt, and meets its core.
FACING_CORE = [
    LIFE_CYCLE,
    "tests/functional/override/test_cli.py",
    "tests/functional/override/test_install.py",
    "tests/unit/pillar/test_compiler.py::test_a_later_source_cannot_pass_on_what_the_minion_sent",
    "tests/functional/saltcore",
    "--ignore=tests/functional/saltcore/test_differential.py",
    "--ignore=tests/functional/saltcore/test_changed_core.py",
]
#: Salt 3006 has nearly the salt-cloud of 3007, so one master shows that it works.
ON_3006 = [*FACING_CORE, "tests/integration/test_whole_story.py"]
#: Salt 3008 has other key stores, no cloud runner and another Python.
ON_3008 = [
    *FACING_CORE,
    "tests/functional/roster",
    "tests/integration",
    "--ignore=tests/integration/test_without_ssh.py",
    "--ignore=tests/integration/test_two_masters.py",
    "--ignore=tests/integration/test_rolling.py",
]
#: What could break when botocore changes.
FACING_BOTOCORE = ["tests/unit/identity", "tests/unit/manual/test_contract.py"]
#: What could break when a file is missing from the commit. The demo needs the package's data.
FACING_THE_COMMIT = [f"{LIFE_CYCLE}[serial]", "tests/functional/sandbox/test_demo.py"]
#: How many of the tests with a sandbox or a folder the quick loop has time for.
QUICK_SAMPLE = 60


def runs(*command):
    """Tell whether a program works. Being on the PATH is not enough, as with pyenv's shims."""
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def uv_pip(session, action, *arguments):
    python = f"--python={session.bin}/python"
    # On Python 3.14 Salt's timelib is built from C, and optimising it takes most of a minute.
    options = {"env": {"CFLAGS": "-O0"}, "external": True}
    session.run_install("uv", "pip", action, "--quiet", python, *arguments, **options)


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


def wheel():
    """Build the working tree's wheel, once for all sessions, and give its URL."""
    folder = pathlib.Path(scratch().name)
    # From a copy, since a build writes into the tree, and another run of nox may be reading it.
    ignored = shutil.ignore_patterns("*.egg-info", "__pycache__")
    if not (folder / "src").exists():
        shutil.copytree(ROOT / "src", folder / "src", ignore=ignored)
        for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
            shutil.copy(ROOT / name, folder)
        subprocess.run(["uv", "build", "--quiet"], cwd=folder, check=True)
    return next(folder.glob("dist/*.whl")).as_uri()


def install_wheel(session, *requirements):
    package = f"saltext-ec2xacct[tests] @ {wheel()}"
    uv_pip(session, "install", "--reinstall-package=saltext-ec2xacct", package, *requirements)


def site_packages(session):
    return next(pathlib.Path(session.virtualenv.location).glob("lib/python3*/site-packages"))


def install_as_salt_pip(session, package):
    """Put the package in an extras folder that a .pth file adds, as in Salt's own packages."""
    extras = pathlib.Path(session.virtualenv.location, "extras").absolute()
    # Salt bundles neither boto3 nor botocore, so salt-pip puts those there too.
    uv_pip(session, "uninstall", "saltext-ec2xacct", "boto3", "botocore")
    options = ("--no-deps", "--reinstall-package=saltext-ec2xacct", f"--target={extras}")
    uv_pip(session, "install", *options, f"saltext-ec2xacct @ {package}", "boto3", "botocore")
    (site_packages(session) / "extras.pth").write_text(f"{extras}\n")
    session.env["PATH"] = os.pathsep.join([str(extras / "bin"), os.environ["PATH"]])


def provide_aws_cli(session):
    """Install the AWS CLI if there is none. It pins botocore, so it gets its own environment."""
    if not runs("aws", "--version"):
        folder = session.cache_dir.absolute() / "awscli"
        env = {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": session.bin}
        session.run_install(
            "uv", "tool", "install", "--quiet", "--force", "awscli", env=env, external=True
        )


def provide_cloud_init(session):
    """Unpack cloud-init where there is apt. Without it, its parser's tests say what they lack."""
    if shutil.which("apt-get"):
        session.run_install(
            "scripts/unpack-cloud-init", external=True, success_codes=[0, APT_FAILED]
        )


def names_tests(session):
    return any(argument.startswith("tests") for argument in session.posargs)


def on_loopback(session, *arguments):
    session.run("python", "scripts/loopback_only.py", "python", *arguments)


def pytest(session, tests, *options, workers=CORES + 1, runner=("-m", "pytest")):
    """Run pytest, by default on one worker more than cores, since tests wait on deadlines."""
    # At Python's default threshold, a fifth of the tests' time goes to collecting garbage.
    # A process that is ending need collect none.
    tuning = "import atexit, gc; gc.set_threshold(50_000, 20, 20); atexit.register(gc.freeze)\n"
    (site_packages(session) / "gc_threshold.pth").write_text(tuning)
    if names_tests(session):
        tests = []
    spread = ("--numprocesses", str(workers), "--maxschedchunk=2")
    on_loopback(session, *runner, "-q", *spread, *options, *tests, *session.posargs)


@nox.session(venv_backend="none")
def usual(session):
    """tests, and beside it salt3006, salt3008 and oldest_boto, whose output follows."""
    # Side by side, since a session leaves the cores idle as it installs, waits and ends.
    command, arguments = [sys.executable, "-m", "nox", "-s"], ["--", *session.posargs]
    others = [*command, "salt3008", "salt3006", "oldest_boto", *arguments]
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(others, stdout=log, stderr=log) as beside:
            failed = subprocess.run([*command, "tests", *arguments]).returncode
        log.seek(0)
        print(log.read(), end="", flush=True)
    if failed or beside.returncode:
        session.error("A session above has failed.")


@nox.session
def quick(session):
    """The tables and a sample of the other tests in process, or all that a path or -k names."""
    uv_pip(session, "install", STOCK, "--editable", ".[tests]")
    provide_cloud_init(session)
    named = names_tests(session) or any(argument.startswith("-k") for argument in session.posargs)
    sample = [] if named else [f"--costly={QUICK_SAMPLE}"]
    pytest(session, ["tests/unit"], "-m", "not slow", *sample, workers=CORES)


@nox.session
def tests(session):
    """Every test, on Salt 3007. The sweeps try a sample of their cases."""
    install_wheel(session, STOCK)
    provide_aws_cli(session)
    provide_cloud_init(session)
    pytest(session, ["tests"])


@nox.session
def sweeps(session):
    """Every case of the tests that otherwise try a sample, on Salt 3007."""
    install_wheel(session, STOCK)
    session.env["SWEEP_SEED"] = "all"
    pytest(session, ["tests"], "-m", "sampled")


@nox.session
def salt3006(session):
    """The tests that face Salt's core, on Salt 3006 in salt-pip's layout; then the last commit."""
    install_wheel(session, SALTS["3006"])
    install_as_salt_pip(session, wheel())
    pytest(session, ON_3006, workers=CORES)
    if (ROOT / ".git").exists() and not session.posargs:
        install_as_salt_pip(session, f"git+{ROOT.as_uri()}")
        pytest(session, FACING_THE_COMMIT, workers=2)


# nox skips a session whose Python is missing, but fails it when CI is set.
@nox.session(
    python="3.14",
    venv_backend="uv" if runs("python3.14", "--version") else "micromamba|uv",
)
def salt3008(session):
    """The tests that face Salt's core, on Salt 3008 and the Python that it bundles."""
    install_wheel(session, SALTS["3008"])
    pytest(session, ON_3008, workers=CORES)


@nox.session(venv_backend="none")
def matrix(session):
    """Every test on Salt 3007, and every test of a command or a daemon on the other two."""
    session.notify("tests", ["--no-fork"])
    for line in ("salt3006", "salt3008"):
        session.notify(line, ["--no-fork", "tests/functional", "tests/integration"])


@nox.session
def oldest_boto(session):
    """The tests that face botocore, on the lowest boto3 and botocore that setup.cfg allows."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    requirements = setup["options"]["install_requires"].split()
    floors = [line.replace(">=", "==") for line in requirements if line.startswith("boto")]
    install_wheel(session, STOCK, *floors)
    pytest(session, FACING_BOTOCORE, workers=CORES)


@nox.session
def coverage(session):
    """Every test, with a report of what ran in any process, also in build/coverage."""
    uv_pip(session, "install", STOCK, "coverage>=7.10", "--editable", ".[tests]")
    provide_aws_cli(session)
    provide_cloud_init(session)
    session.run("coverage", "erase")
    pytest(session, ["tests"], "--no-fork", runner=("-m", "coverage", "run", "-m", "pytest"))
    for command in ("combine", "html"):
        session.run("coverage", command, "--quiet")
    session.run("coverage", "report")


def run_if_installed(session, program, *arguments):
    name = pathlib.Path(program).name
    if shutil.which(program):
        session.run(program, *arguments, external=True)
    elif os.environ.get("CI"):
        session.error(f"{name} is not installed, and CI may skip nothing.")
    else:
        session.warn(f"Skipping {name}, which is not installed.")


def actionlint(session):
    """Give actionlint's path, after installing it from conda-forge if need be."""
    if shutil.which("actionlint") or not shutil.which("micromamba"):
        return "actionlint"
    prefix = session.cache_dir.absolute() / "actionlint"
    if not (prefix / "bin" / "actionlint").exists():
        options = ("--quiet", "--yes", f"--prefix={prefix}", "--channel=conda-forge")
        session.run_install("micromamba", "create", *options, "actionlint", external=True)
    return str(prefix / "bin" / "actionlint")


@nox.session
def lint(session):
    """ruff, strict mypy, shellcheck, actionlint, and the direction of imports."""
    uv_pip(session, "install", STOCK, "--editable", ".[lint]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    scripts = [path for path in (ROOT / "scripts").iterdir() if path.is_file() and not path.suffix]
    run_if_installed(session, "shellcheck", ".ci/run", *scripts)
    run_if_installed(session, actionlint(session), *ROOT.glob(".github/workflows/*.yml"))
    session.run("lint-imports", "--no-cache")


@nox.session
def docs(session):
    """The manual, in build/docs."""
    uv_pip(session, "install", STOCK, "--editable", ".[docs]")
    session.run("sphinx-build", "-q", "-W", "--keep-going", "docs", "build/docs")


@nox.session
def reference(session):
    """Write the manual's generated parts again, from the docstrings and the settings."""
    uv_pip(session, "install", STOCK, "docutils", "--editable", ".")
    on_loopback(session, "-m", "reference")


@nox.session
def benchmark(session):
    """Our speed beside the stock driver's."""
    install_wheel(session, STOCK, "--compile-bytecode")
    on_loopback(session, "-m", "benchmarks", *session.posargs)
