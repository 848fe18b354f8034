"""
Keeps ``salt-cloud -f whoami`` answering when another ``ec2.py`` has hidden ours.

Salt loads one file of each name, and adds this one's function only if that file lacks it.
"""

from saltext_ec2xacct.config import drivers
from saltext_ec2xacct.saltcore import entry

__virtualname__ = "ec2"


def __virtual__() -> str:
    return __virtualname__


def whoami(kwargs: dict[str, object] | None = None, call: str | None = None) -> dict[str, object]:
    """
    Name the ``ec2`` driver that Salt loaded in place of this extension's.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f whoami prod
    """
    return drivers.report(drivers.in_use(entry.options(globals())))
