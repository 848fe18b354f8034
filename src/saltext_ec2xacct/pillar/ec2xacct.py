"""An external pillar that tells each minion which EC2 instance it is, as the master sees it.

.. versionadded:: 1.1.0
"""

import logging
from collections.abc import Mapping
from collections.abc import MutableMapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    __opts__: dict[str, object]

log = logging.getLogger(__name__)

_KEY = "ec2xacct"


def ext_pillar(
    minion_id: str, pillar: MutableMapping[str, object], /, *extra: object, **options: object
) -> Mapping[str, object]:
    """Give a minion its account, region, instance id, provider, profile and tags.

    The instance is the one whose record on the master has the minion's accepted key.

    .. code-block:: yaml

        ext_pillar_first: True
        ext_pillar:
          - ec2xacct: {}

    cache_ttl
        The seconds for which an account's listing is used. The default is 300.

    match_by_name
        ``True``, or a list of providers: a minion with no recorded key is taken for the one live
        instance whose ``Name`` tag is its id. The default is ``False``.

    Gives ``account_id``, ``region``, ``instance_id``, ``provider``, ``profile``, ``tags`` and
    ``matched_by`` under the key ``ec2xacct``, in place of anything that the minion sent there.
    Needs ``ec2:DescribeInstances``.

    .. versionadded:: 1.1.0
    """
    from salt.exceptions import CommandExecutionError

    from saltext_ec2xacct.pillar import _compiler
    from saltext_ec2xacct.runtime import failures

    try:
        _compiler.reserve(_KEY, pillar)

        from saltext_ec2xacct.targeting import minion_data

        data = minion_data.of(__opts__, minion_id, minion_data.Options.read(extra, options))
    except _compiler.TooLate as error:
        raise CommandExecutionError(str(error)) from error
    except Exception as error:
        log.error("Minion %s gets no ec2xacct pillar. %s", minion_id, failures.describe(error))
        # Salt sends this to the minion, and the reason can name other accounts and their roles.
        raise CommandExecutionError(
            "The master cannot tell which instance this is. Its log has the reason."
        ) from error
    return {_KEY: data} if data else {}
