"""Replacements for the functions of ``salt.utils.aws``, which use the driver's identity code.

Every Salt process runs ``install``, so the work waits until Salt itself imports the module.
"""

import os

from saltext_ec2xacct.override import imports
from saltext_ec2xacct.override import patches

OFF_SWITCH = "SALTEXT_EC2XACCT_NO_OVERRIDE"


def install() -> None:
    if os.environ.get(OFF_SWITCH, "").strip().lower() not in ("", "0", "false", "no", "off"):
        return
    imports.after("salt.utils.aws", patches.replace_functions)
    imports.after("salt.loader.lazy", patches.redirect_utils_loader)
