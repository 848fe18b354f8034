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
    **settings: object,
) -> object:
    """Create a host, finish its create, or update it, as ``salt-run ec2xacct.apply`` does.

    What needs a stop that is not allowed, or a new instance, is left, with a warning. The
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

    settings
        Any other key overrides the profile's, as in a map.

    Needs what ``ec2xacct.policy also=apply`` prints.

    .. versionadded:: 1.1.0
    """
    # Every state run loads this module, so the rest is imported only when it is needed.
    state = importlib.import_module("saltext_ec2xacct.reconcile.present")
    opts = globals()["__opts__"]
    test = settings.pop("test", False) or opts.get("test") or False
    args = {"name": name, "profile": profile, "allow_stop": allow_stop, "adopt": adopt}
    overrides = {key: value for key, value in settings.items() if not key.startswith("__")}
    return state.run(opts, args | {"stack": stack, "test": test}, overrides)
