"""A salt-ssh roster of the running instances of every ``ec2`` provider.

.. versionadded:: 1.1.0
"""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    __opts__: dict[str, object]
    __utils__: Mapping[str, Callable[..., Iterable[str]]]


def targets(tgt: str | list[str], tgt_type: str = "glob") -> dict[str, dict[str, object]]:
    """Give the running instances that a target selects, and how to log in to each.

    A host goes by its minion id if it is on record as ours, and otherwise by its ``Name`` tag. Its
    address, user, key, port and gateway follow its profile and provider.

    CLI Example:

    .. code-block:: bash

        salt-ssh --roster=ec2xacct 'web*' test.ping

    tgt
        A pattern, a list of names, or a node group. A whole instance id can stand for a name.

    tgt_type
        ``glob``, ``pcre``, ``list``, ``nodegroup`` or ``range``.

    Gives each host's ``host``, and where they are set its ``user``, ``priv``, ``port`` and
    ``ssh_options``, over salt-ssh's ``roster_defaults``. Needs ``ec2:DescribeInstances``.

    .. versionadded:: 1.1.0
    """
    from salt.exceptions import SaltClientError

    from saltext_ec2xacct.runtime import failures
    from saltext_ec2xacct.targeting import roster

    def matching(names: Iterable[str]) -> Iterable[str]:
        entries = {name: name for name in names}
        return __utils__["roster_matcher.targets"](entries, tgt, tgt_type)

    try:
        return roster.entries(__opts__, roster.Selection(tgt, tgt_type, matching))
    except Exception as error:
        # salt-ssh prints this kind and exits 1. It would take an OSError for an empty roster.
        raise SaltClientError(failures.describe(error)) from error
