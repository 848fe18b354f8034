"""Shows the reports of ``salt-run ec2xacct.*`` to people. Scripts want ``--out=json``."""

import importlib
import sys
from typing import Any


def output(data: Any, **_kwargs: Any) -> str:
    """Show a runner's report. For anything else, Salt falls back on its nested outputter."""
    reports = importlib.import_module("saltext_ec2xacct.output._reports")
    shown, aside = reports.render(data)
    # Kept off standard output, which may be on its way into a provider file or a template.
    sys.stderr.write("".join(f"{line}\n" for line in aside))
    # Salt would print the whole text as one bytes literal if the locale lacks one character of it.
    encoding = sys.stdout.encoding or "utf-8"
    return str(shown).encode(encoding, "backslashreplace").decode(encoding)
