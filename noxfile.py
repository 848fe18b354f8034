"""Run through scripts/test, which installs nox. CONTRIBUTING.md describes the sessions.

Arguments after ``--`` go to pytest. Paths among them replace the session's own choice of tests.
"""

import configparser
import functools
import os
import pathlib
import shutil
import subprocess
import tempfile

import nox

nox.options.default_venv_backend = "uv"
nox.options.download_python = "never"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["tests", "salt3006", "salt3008", "oldest_boto"]

# Without cached bytecode, each of some thousand processes would compile Salt anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = pathlib.Path(__file__).parent
CORES = os.cpu_count() or 1
#: With floors, or uv can fall back to a release that declares no dependencies, such as 3007.14.
SALTS = {"3006": "salt~=3006.29", "3007": "salt~=3007.16", "3008": "salt~=3008.4"}
#: The last Salt with a stock EC2 driver to compare with.
STOCK = SALTS["3007"]

LIFE_CYCLE = (
    "tests/functional/lifecycle/test_life_cycle.py::test_a_map_is_made_once_listed_and_removed"
)
#: What could break when Salt changes. The rest is about the driver and AWS.
FACING_CORE = [
    "tests/integration",
    LIFE_CYCLE,
    "tests/functional/override/test_cli.py",
    "tests/functional/override/test_install.py",
    "tests/unit/pillar/test_compiler.py::test_a_later_source_cannot_pass_on_what_the_minion_sent",
    "tests/unit/deploy/test_trust.py",
    "tests/unit/master/test_key_stores.py",
    "tests/functional/roster",
    "tests/functional/saltcore",
    "--ignore=tests/functional/saltcore/test_differential.py",
    "--ignore=tests/functional/saltcore/test_changed_core.py",
]
#: What could break when botocore changes.
FACING_BOTOCORE = ["tests/unit/identity", "tests/unit/manual/test_contract.py"]
#: What could break when a file is missing from the commit. The demo needs the package's data.
FACING_THE_COMMIT = [f"{LIFE_CYCLE}[serial]", "tests/functional/sandbox/test_demo.py"]
#: What the quick loop leaves out of tests/unit: the files that take most of its time.
LENGTHY = [
    "lifecycle/test_destroy.py",
    "lifecycle/test_resume.py",
    "config/test_settings_properties.py",
    "deploy/test_host_script.py",
    "deploy/test_scripted.py",
    "identity/test_sources.py",
    "enrolment",
    "reconcile",
    "upkeep",
]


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


def on_loopback(session, *arguments):
    session.run("python", "scripts/loopback_only.py", "python", *arguments)


def pytest(session, tests, *options, workers=CORES + 1, runner=("-m", "pytest")):
    """Run pytest, by default on one worker more than cores, since tests wait on deadlines."""
    # At Python's default threshold, a fifth of the tests' time goes to collecting garbage.
    tuning = "import gc; gc.set_threshold(50_000, 20, 20)\n"
    (site_packages(session) / "gc_threshold.pth").write_text(tuning)
    if any(argument.startswith("tests") for argument in session.posargs):
        tests = []
    spread = ("--numprocesses", str(workers), "--maxschedchunk=2")
    on_loopback(session, *runner, "-q", *spread, *options, *tests, *session.posargs)


@nox.session
def quick(session):
    """The tests in process, less the lengthy files and the slow tests."""
    uv_pip(session, "install", STOCK, "--editable", ".[tests]")
    tests = ["tests/unit", *(f"--ignore=tests/unit/{path}" for path in LENGTHY)]
    pytest(session, tests, "-m", "not slow", workers=CORES)


@nox.session
def tests(session):
    """Every test, on Salt 3007."""
    install_wheel(session, STOCK)
    provide_aws_cli(session)
    pytest(session, ["tests"])


@nox.session
def salt3006(session):
    """The tests that face Salt's core, on Salt 3006 in salt-pip's layout; then the last commit."""
    install_wheel(session, SALTS["3006"])
    install_as_salt_pip(session, wheel())
    pytest(session, FACING_CORE)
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
    pytest(session, FACING_CORE)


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
