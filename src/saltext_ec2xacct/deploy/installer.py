"""Reads how Salt is installed on a host that is deployed without SSH."""

import re
from dataclasses import dataclass

import salt.utils.cloud
import salt.version

from saltext_ec2xacct import values
from saltext_ec2xacct.config import keys
from saltext_ec2xacct.config import redact
from saltext_ec2xacct.config.host_configs import HostConfig
from saltext_ec2xacct.ec2.settings import Settings
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.settings import table

#: What ``script`` holds when the user has none of their own.
SALTS_OWN = ("bootstrap-salt", "bootstrap-salt.sh")
#: An option of Salt's installer whose value is the next argument, alone or last in a cluster.
_TAKES_A_VALUE = re.compile("-[^AHJRTcgijkpsx]*[AHJRTcgijkpsx]")
#: Asked for a major version above this on an RPM system, the installer takes the very latest.
_LAST_LINE_WITH_A_REPOSITORY = 3007
#: A secret that is shorter than this could turn up in a script by chance.
_SHORTEST_SECRET = 8
#: Given to a template in place of the minion's keys, to see whether it uses them.
_NO_KEY = "ec2xacct-has-no-key"


@dataclass(frozen=True)
class Installer:
    url: str
    #: Empty if the download is not pinned.
    sha256: str
    #: The user's own, rendered, which runs in place of the download. Empty if there is none.
    script: str
    args: list[str]
    env: dict[str, str]


def parse(host: HostConfig, settings: Settings, minion: dict[str, object]) -> Installer:
    """Read the settings. ``minion`` is the configuration, which a script's template may use."""
    script = _own_script(host, settings, minion)
    _refuse_links(host, settings, script)
    args = settings["script_args"]
    if not script and not _names_a_release(args):
        args = [*args, *_release()]
    url = settings["bootstrap_url"]
    sha256 = settings["bootstrap_sha256"]
    if url.startswith("http:") and not sha256 and not script:
        settings.warn(
            f"{settings.at('bootstrap_url')} is not https, and the host runs it as root. Pin it "
            "with bootstrap_sha256."
        )
    return Installer(url, sha256, script, args, settings["script_env"])


def _refuse_links(host: HostConfig, settings: Settings, script: str) -> None:
    """Refuse to put what an ``sdb://`` link has fetched where others can read it in AWS."""
    linked = redact.linked(host)
    minion = settings["minion"]
    sent = {key: settings.raw.get(key) for key in ("script_args", "script_env")}
    sent["grains"] = [settings.raw.get("grains"), host.config.opts.get("grains")]
    # The master's address and fingerprint are no secret, and are often looked up.
    sent["minion"] = {k: v for k, v in minion.items() if not str(k).startswith("master")}
    found = [key for key, value in sent.items() if linked[key] & set(redact.texts(value))]
    private = [text for key in linked.keys() - {*keys.KNOWN, "minion"} for text in linked[key]]
    if any(len(text) >= _SHORTEST_SECRET and text in script for text in private):
        found.append("script")
    if found:
        raise ConfigError(
            f"{settings.at(found[0])} has a value from an sdb:// link, and without SSH others "
            "could read it in AWS. Deliver a secret by pillar. Write any other value in place."
        )


def with_release(script_args: str) -> str:
    """Add this master's release to a shell's arguments for Salt's installer, if they name none."""
    if _names_a_release(table.SETTINGS["script_args"].read(script_args, "script_args")):
        return script_args
    return " ".join([script_args.strip(), *_release()]).strip()


def _release() -> list[str]:
    """Name a release that is of no later line than this master."""
    version = salt.version.__saltstack_version__
    if version.major <= _LAST_LINE_WITH_A_REPOSITORY:
        return ["stable", str(version.major)]
    candidate = f"rc{version.pre_num}" if version.pre_type == "rc" else ""
    return ["stable", f"{version.major}.{version.minor or 0}{candidate}"]


def _names_a_release(args: list[str]) -> bool:
    """Tell whether an argument is neither an option nor its value, as ``git`` in ``-p git`` is."""
    remaining = iter(args)
    for argument in remaining:
        if not argument.startswith("-"):
            return True
        if _TAKES_A_VALUE.fullmatch(argument):
            next(remaining, None)
    return False


def _own_script(host: HostConfig, settings: Settings, minion: dict[str, object]) -> str:
    name, where = settings["script"], settings.at("script")
    if name in SALTS_OWN:
        return ""
    vm = redact.without_aws_secrets(host.layered) | {"priv_key": _NO_KEY, "pub_key": _NO_KEY}
    opts = redact.for_templates(host.config.opts)
    try:
        script = str(salt.utils.cloud.os_script(name, vm, opts, minion))
    except OSError as error:
        raise ConfigError(f"{where}: cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise ConfigError(f"{where}: {name} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:  # A template may raise anything, and the message may quote it.
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise ConfigError(
            f"{where}: {name} cannot be rendered{line} ({type(error).__name__})."
        ) from None
    if not script:
        host.config.sources.require_access(*host.config.opts["deploy_scripts_search_path"])
        raise ConfigError(f"{where}: {name} is empty, or is not in deploy_scripts_search_path.")
    if _NO_KEY in script:
        raise ConfigError(
            f"{where}: {name} writes the minion's key, but without SSH the host makes its own. "
            "Remove priv_key and pub_key from it."
        )
    if redact.quotes_a_secret(script, host.layered):
        raise ConfigError(
            f"{where}: {name} holds one of the profile's passwords, which others could read in "
            "AWS. Remove it."
        )
    # Jinja drops the last newline.
    return values.text(script.removeprefix("\ufeff"), where) + "\n"
