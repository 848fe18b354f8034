"""The door from the runner loader. Whatever happens, the answer is a report with a retcode.

Every salt-run command loads this module, so a runner's own code is imported only when it runs.
"""

import importlib
from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

import salt.utils.args

from saltext_ec2xacct import spelling
from saltext_ec2xacct import values
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.runtime import failures

#: The module whose ``run(cloud, arguments)`` makes each report.
_RUNNERS = {
    "action": "upkeep.action",
    "apply": "reconcile.apply",
    "audit": "upkeep.audit",
    "enroll": "enrolment.enroll",
    "inventory": "upkeep.inventory",
    "plan": "reconcile.plan",
    "policy": "onboarding.policy",
    "preflight": "onboarding.preflight",
    "providers": "onboarding.providers",
    "userdata": "enrolment.groups",
}


def run(
    dunders: Mapping[str, Any],
    name: str,
    extra: Sequence[object],
    unknown: Mapping[str, object],
    /,
    **given: object,
) -> dict[str, object]:
    """Run a runner for the loaded module that has these globals.

    Stray arguments are taken and refused, since Salt would print the usage and exit 0.
    """
    try:
        from saltext_ec2xacct.config.cloud_files import CloudFiles

        _check_arguments(name, given, extra, unknown)
        _refuse_repeats(name, dunders["__opts__"])
        cloud = CloudFiles.beside(dunders["__opts__"])
        if name != "preflight":  # It reports the same among its checks.
            cloud.config.check_providers()
        report = importlib.import_module(f"saltext_ec2xacct.{_RUNNERS[name]}").run(cloud, given)
    except Exception as error:  # Salt would answer with a traceback, or for a TypeError exit 0.
        report = {"error": failures.describe(error), "retcode": 1}
    dunders["__context__"]["retcode"] = report.get("retcode", 0)
    # No key may be named ``data`` or ``return``: Salt would look for the retcode inside it.
    return {"outputter": "ec2xacct", "report": name, "retcode": 0, **report}


def _check_arguments(
    name: str, given: Mapping[str, object], extra: Sequence[object], unknown: Mapping[str, object]
) -> None:
    takes = f"It takes: {', '.join(given)}."
    if extra:
        raise ConfigError(f"ec2xacct.{name} was given too many arguments. {takes}")
    for key in unknown:
        if not key.startswith("__"):  # Salt's own, such as __pub_user.
            guess = spelling.nearest(key, given, 0.7)
            raise ConfigError(
                f"ec2xacct.{name} has no argument {key!r}. "
                + (f"Write {guess}." if guess else takes)
            )
    for key, value in given.items():
        # Usually a shell variable that was not set, and ignoring it would widen the command.
        if value is not None and not values.listed(value):
            raise ConfigError(f"ec2xacct.{name}: {key} is empty. Give a value, or leave it out.")


def _refuse_repeats(name: str, opts: Mapping[str, Any]) -> None:
    """Refuse an argument that was typed twice. Salt keeps the last, which can widen a filter."""
    typed = opts.get("arg", ()) if opts.get("fun") == f"ec2xacct.{name}" else ()
    keys = [salt.utils.args.parse_kwarg(word)[0] for word in typed if isinstance(word, str)]
    for key in filter(None, keys):
        if keys.count(key) > 1:
            raise ConfigError(
                f"ec2xacct.{name}: {key} is given more than once. Give it once, with commas "
                "between several values."
            )
