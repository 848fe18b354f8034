"""Shows the reports of ``salt-run ec2xacct.*`` to people. Scripts want ``--out=json``."""

import importlib
import sys
from typing import Any

from saltext_ec2xacct.text import plain


def output(data: Any, **_kwargs: Any) -> str:
    """Show a runner's report, as ``write`` in the module ``_NAME`` beside this one words it.

    For anything else this raises, and Salt falls back on its nested outputter.
    """
    writer = importlib.import_module(f"saltext_ec2xacct.output._{data['report']}")
    # Errors and warnings stay off standard output, which may be on its way into a provider file.
    if "error" in data:
        sys.stderr.write(f"Error: {plain(data['error'])}\n")
        return ""
    shown = "\n".join(writer.write(data))
    sys.stderr.write("".join(f"Warning: {plain(one)}\n" for one in data.get("warnings", ())))
    # Salt would print the whole text as one bytes literal if the locale lacks one character of it.
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)
