"""Keep an EC2 host as its profile describes it.

Run it on the master, as in an orchestration: it reads the salt-cloud configuration beside Salt's
own, and keeps the records and minion keys there.
"""

import importlib


def present(
    name: object,
    profile: object,
    allow_stop: object = False,
    adopt: object = False,
    stack: object = None,
    allow_replace: object = False,
    **settings: object,
) -> object:
    """Create a host, finish its create, or update it, as ``salt-run ec2xacct.apply`` does.

    What needs a stop or a new instance that is not allowed is left, with a warning. The
    state's ``changes`` has the old and new value of each setting, under ``test=True`` too.

    .. code-block:: yaml

        web1:
          ec2xacct.present:
            - profile: prod-web
            - tag:
                team: shop

    name
        The host's name.

    profile
        Its profile.

    allow_stop
        ``True`` to stop the host if its size is to change, and then start it again.

    adopt
        ``True`` to take over an instance of this name that this master did not launch.

    stack
        The stack to note in its record. The state destroys nothing, but an apply of that stack
        with ``allow_destroy`` destroys the host unless its map names it.

    allow_replace
        ``True`` to replace the host if it needs a new instance. To halt a roll at its first
        failure, give each state a ``require`` on the one before.

    settings
        Any other key overrides the profile's, as in a map.

    Needs what ``ec2xacct.policy also=apply`` prints, and ``also=replace`` to replace.

    .. versionadded:: 1.1.0
    """
    # Every state run loads this module, so the rest is imported only when it is needed.
    state = importlib.import_module("saltext_ec2xacct.reconcile.present")
    opts = globals()["__opts__"]
    test = settings.pop("test", False) or opts.get("test") or False
    args = {"name": name, "profile": profile, "allow_stop": allow_stop, "adopt": adopt}
    overrides = {key: value for key, value in settings.items() if not key.startswith("__")}
    args |= {"stack": stack, "allow_replace": allow_replace, "test": test}
    return state.run(opts, args, overrides)
