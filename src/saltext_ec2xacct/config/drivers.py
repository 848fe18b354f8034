"""Tells which ec2 driver Salt has loaded."""

import logging
import pathlib
from typing import Any
from typing import NamedTuple

import salt.loader
import salt.utils.entrypoints

from saltext_ec2xacct import __version__
from saltext_ec2xacct.config.cloud import DRIVER
from saltext_ec2xacct.config.sources import Document

log = logging.getLogger(__name__)

DISTRIBUTION = "saltext-ec2xacct"


class Driver(NamedTuple):
    name: str
    version: str | None
    folder: pathlib.Path


OURS = Driver(DISTRIBUTION, __version__, pathlib.Path(__file__).resolve().parents[1] / "clouds")


def report(loaded: Driver) -> dict[str, object]:
    report: dict[str, object] = {"driver": {"name": loaded.name, "version": loaded.version}}
    if warning := rivalry(loaded):
        log.warning("%s", warning)
        report["warning"] = warning
    return report


def rivalry(loaded: Driver) -> str | None:
    """Give a warning if Salt had more than one ec2 driver to choose from."""
    others = sorted({driver.name for driver in _installed() if driver != loaded})
    if not others:
        return None
    return (
        f"More than one extension ships an ec2 driver. Salt loaded {loaded.name}, and not "
        f"{', '.join(others)}. Its choice can change with any install, so uninstall all but one."
    )


def in_use(opts: Document) -> Driver:
    """Give the ec2 driver that Salt has loaded, which may be another extension's."""
    path = pathlib.Path(salt.loader.clouds(dict(opts)).file_mapping[DRIVER][0])
    unpackaged = Driver(str(path), None, path.parent.resolve())
    return next((known for known in _installed() if known.folder == unpackaged.folder), unpackaged)


def _installed() -> list[Driver]:
    found = {OURS.folder: OURS}
    for entry_point in salt.utils.entrypoints.iter_entry_points("salt.loader"):
        try:
            for folder in _cloud_folders(entry_point):
                if (folder / f"{DRIVER}.py").is_file() or (folder / DRIVER).is_dir():
                    package = entry_point.dist
                    found.setdefault(folder, Driver(package.name, package.version, folder))
        except Exception as error:  # Another extension's code may raise anything.
            log.debug("Extension %s does not load: %s", entry_point.name, error)
    return list(found.values())


def _cloud_folders(entry_point: Any) -> list[pathlib.Path]:
    """List an extension's driver folders, from a package or either kind of function."""
    target = entry_point.load()
    if not callable(target):
        folders = [pathlib.Path(root, "clouds") for root in target.__path__]
    elif isinstance(given := target(), dict):
        folders = given.get("clouds", [])
    else:
        folders = given if entry_point.name == "cloud_dirs" else []
    return [pathlib.Path(folder).resolve() for folder in folders]
