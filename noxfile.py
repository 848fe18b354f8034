"""Run through scripts/test, which installs nox. Arguments after -- go to the session's command."""

import functools
import os
import pathlib
import tempfile

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["unit", "salt"]

ROOT = pathlib.Path(__file__).parent
CORES = os.cpu_count() or 1
#: With floors, or uv can fall back to a release that declares no dependencies, such as 3007.14.
SALTS = {"3006": "salt~=3006.29", "3007": "salt~=3007.16", "3008": "salt~=3008.4"}
#: The last Salt with a stock EC2 driver to compare with.
STOCK = SALTS["3007"]


def install_from(session, url, salt):
    fresh = ("--compile-bytecode", "--reinstall-package=saltext-ec2xacct")
    session.install(*fresh, salt, f"saltext-ec2xacct[tests] @ {url}")


def on_loopback(session, *arguments):
    session.run("python", "scripts/loopback_only.py", "python", *arguments)


def collect_garbage_less_often(session):
    """At Python's default, a fifth of the tests' time goes to walking what they have imported."""
    site = next(pathlib.Path(session.virtualenv.location).glob("lib/python*/site-packages"))
    (site / "gc_threshold.pth").write_text("import gc; gc.set_threshold(50_000, 20, 20)\n")


def pytest(session, *arguments, workers=CORES + 1):
    """One worker more than cores by default, since tests wait on daemons and deadlines."""
    collect_garbage_less_often(session)
    spread = ("-n", str(workers), "--dist", "worksteal")
    on_loopback(session, "-m", "pytest", "-q", *spread, *arguments, *session.posargs)


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


def wheel(session):
    folder = pathlib.Path(scratch().name)
    if not list(folder.glob("*.whl")):
        session.run("uv", "build", "--quiet", "--out-dir", folder, external=True)
    return next(folder.glob("*.whl")).as_uri()


@nox.session
def quick(session):
    """The tests that run once, less the slow ones."""
    session.install("--compile-bytecode", STOCK, "--editable", ".[tests]")
    session.run("python", "-m", "compileall", "-q", "src")
    pytest(session, "tests/unit", "-m", "not slow", workers=CORES)


@nox.session
def unit(session):
    """The tests that do not depend on Salt's version."""
    install_from(session, wheel(session), STOCK)
    pytest(session, "tests/unit")


@nox.session
@nox.parametrize("version", list(SALTS), ids=list(SALTS))
def salt(session, version):
    """The Salt-facing tests on a built wheel, and the life cycle on the last commit from git."""
    if (ROOT / ".git").exists() and not session.posargs:
        install_from(session, f"git+{ROOT.as_uri()}", SALTS[version])
        pytest(session, "tests/functional", "-m", "acceptance")
    install_from(session, wheel(session), SALTS[version])
    whole = session.posargs or SALTS[version] == STOCK
    pytest(session, "tests/integration", "tests/functional", "-m", "" if whole else "not one_salt")


@nox.session
def lint(session):
    """ruff on all code, and strict mypy on the source."""
    session.install("--editable", ".[lint]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")


@nox.session
def docs(session):
    """The manual, in build/docs."""
    session.install("--editable", ".[docs]")
    session.run("sphinx-build", "-q", "-W", "--keep-going", "docs", "build/docs")


@nox.session
def benchmark(session):
    """Times us beside the stock driver."""
    install_from(session, wheel(session), STOCK)
    on_loopback(session, "-m", "benchmarks", *session.posargs)
