"""Compare hosts with their profiles, and bring them into line."""

from saltext_ec2xacct.config.typed import ABSENT
from saltext_ec2xacct.runners import _entry

__virtualname__ = "ec2xacct"


def __virtual__() -> str:
    return __virtualname__


def plan(
    map: object = ABSENT,
    profile: object = ABSENT,
    names: object = ABSENT,
    provider: object = ABSENT,
    hard: object = False,
    *extra: object,
    **unknown: object,
) -> object:
    """Show which hosts would be created, are unfinished or differ, and change nothing.

    The result's ``changes`` is true if any would be, is or does. Needs what
    ``ec2xacct.policy also=plan`` prints.

    CLI Example:

    .. code-block:: bash

        salt-run ec2xacct.plan map=/etc/salt/web.map
        salt-run ec2xacct.plan profile=prod-web names=web1,web2 --out=json

    map
        The map file whose hosts to plan. Those of other drivers and of disabled providers are
        passed over.

    profile
        In place of a map, the profile of the hosts in ``names``.

    names
        The hosts of ``profile``, or only these hosts of the map.

    provider
        Only the hosts of these providers: aliases or glob patterns.

    hard
        ``True`` to list as well what ``salt-cloud --hard`` would destroy.

    The result's ``destroy`` lists what ``hard`` found. Each item of its ``hosts`` has:

    - ``name``, ``profile``, ``provider``, ``account_id``, ``region``, ``id``, ``state``, ``size``
      and ``image``: the instance, or what would be launched.
    - ``status``: ``create``, ``as_configured``, ``unfinished``, ``differs`` or ``failed``.
    - ``differences``: each with ``setting``, ``old``, ``new``, ``how`` (``in_place``, ``stop`` or
      ``new_instance``), ``note`` and ``refused``.
    - ``ours``: whether this master launched or adopted it.
    - ``notes`` and ``error``: what else to know, and why it failed.

    .. versionadded:: 1.1.0
    """
    given = {"map": map, "profile": profile, "names": names, "provider": provider}
    return _entry.run(globals(), "plan", extra, unknown, **given, hard=hard)


def apply(
    map: object = ABSENT,
    profile: object = ABSENT,
    names: object = ABSENT,
    provider: object = ABSENT,
    allow_stop: object = False,
    adopt: object = False,
    test: object = False,
    *extra: object,
    **unknown: object,
) -> object:
    """Create the hosts that are missing, finish interrupted creates, and update those that differ.

    Never destroys, replaces or shrinks anything. Needs what ``ec2xacct.policy also=apply`` prints.

    CLI Example:

    .. code-block:: bash

        salt-run ec2xacct.apply map=/etc/salt/web.map
        salt-run ec2xacct.apply profile=prod-web names=web1 allow_stop=True

    map, profile, names, provider
        The hosts, as for ``ec2xacct.plan``.

    allow_stop
        ``True`` to change sizes. Each running host in turn is stopped, resized and started.

    adopt
        ``True`` to take over instances that have a host's name, and that this master did not
        launch.

    test
        ``True`` to report what would be done, and change nothing.

    The result is like a plan's. A ``status`` is ``created``, ``finished``, ``adopted``,
    ``updated``, ``unchanged``, ``skipped`` or ``failed``. ``applied`` has the differences that
    were settled, and ``differences`` those that remain. ``changes`` says whether anything
    changed, or with ``test`` whether it would.

    .. versionadded:: 1.1.0
    """
    given = {"map": map, "profile": profile, "names": names, "provider": provider}
    given |= {"allow_stop": allow_stop, "adopt": adopt, "test": test}
    return _entry.run(globals(), "apply", extra, unknown, **given)
