"""The ``cloud`` runner, for reactors and orchestrations. It works with any driver.

It stands in for Salt's own, which Salt 3008 lacks. A function that changes something takes
``test=True``, and then only reports what it would do. A job fails when one of its hosts does.
"""

import functools
from typing import Any

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.saltcore import stand_ins

_Options = dict[str, object] | None

_run = functools.partial(stand_ins.run_runner_function, globals())


def list_sizes(provider: str = "all") -> object:
    """List instance types.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_sizes prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_sizes`` does.
    """
    return _run("list_sizes", lambda client, _: client.list_sizes(provider))


def list_images(provider: str = "all") -> object:
    """List images.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_images prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_images`` does.
    """
    return _run("list_images", lambda client, _: client.list_images(provider))


def list_locations(provider: str = "all") -> object:
    """List regions.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_locations prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_locations`` does.
    """
    return _run("list_locations", lambda client, _: client.list_locations(provider))


def query(query_type: str = "list_nodes") -> object:
    """List every provider's instances, as ``salt-cloud -Q`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.query

    query_type
        The driver's listing to run. The default is ``list_nodes``.

    Gives the instances by provider, driver and name. Needs what the driver's ``list_nodes`` does.
    """
    return _run("query", lambda client, _: client.query(query_type))


def full_query(query_type: str = "list_nodes_full") -> object:
    """List instances in full, as ``salt-cloud -F`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.full_query

    query_type
        The driver's listing to run. The default is ``list_nodes_full``.

    Gives the instances by provider, driver and name. Needs what the driver's ``list_nodes_full``
    does.
    """
    return _run("full_query", lambda client, _: client.full_query(query_type))


def select_query(query_type: str = "list_nodes_select") -> object:
    """List the fields in ``query.selection``, as ``salt-cloud -S`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.select_query

    query_type
        The driver's listing to run. The default is ``list_nodes_select``.

    Gives the instances by provider, driver and name. Needs what the driver's ``list_nodes_select``
    does.
    """
    return _run("select_query", lambda client, _: client.select_query(query_type))


def profile(
    prof: object = None, instances: object = None, opts: _Options = None, **kwargs: object
) -> object:
    """Create instances from a profile.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.profile prod-web web1,web2

    prof, profile
        Required, as either. The profile.

    instances, names
        Required, as either. The hosts' names.

    vm_overrides
        A mapping of settings that override the profile's.

    opts
        A mapping of options that override the main cloud file's, such as ``{parallel: True}``.

    test
        ``True`` to report what would be done, and change nothing.

    Gives each host's result by name. Needs what the driver's ``create`` does.
    """
    given = {"prof": prof, "instances": instances}
    return _run("profile", _profile, opts, given, kwargs)


def _profile(client: Any, given: dict[str, object]) -> object:
    prof, instances = given.pop("prof"), given.pop("instances")
    other_prof, other_instances = given.pop("profile", None), given.pop("names", None)
    if not (prof or other_prof) or not (instances or other_instances):
        raise ConfigError("Give a profile and names: salt-run cloud.profile PROFILE NAME,NAME")
    return client.profile(prof or other_prof, instances or other_instances, **given)


def map_run(path: str | None = None, opts: _Options = None, **kwargs: object) -> object:
    """Create the missing hosts of a map.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.map_run /etc/salt/cloud.maps.d/web.map

    path
        The map file.

    map_data
        The map as a mapping, in place of a file.

    opts
        A mapping of options that override the main cloud file's, such as ``{parallel: True}``.

    test
        ``True`` to report what would be done, and change nothing.

    Gives each host's result by name. Needs what the driver's ``create`` does.
    """
    return _run("map_run", lambda client, rest: client.map_run(path, **rest), opts, {}, kwargs)


def destroy(instances: object, opts: _Options = None, test: object = False) -> object:
    """Destroy instances by name.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.destroy web1,web2

    instances
        Required. The hosts' names.

    opts
        A mapping of options that override the main cloud file's, such as ``{parallel: True}``.

    test
        ``True`` to report what would be done, and change nothing.

    Gives each host's result by provider, driver and name. Needs what the driver's ``destroy`` does.
    """
    given = {"instances": instances}
    return _run(
        "destroy", lambda client, own: client.destroy(own["instances"]), opts, given, {"test": test}
    )


def action(
    func: str | None = None,
    cloudmap: str | None = None,
    instances: object = None,
    provider: str | None = None,
    instance: str | None = None,
    opts: _Options = None,
    **kwargs: object,
) -> object:
    """Run an action on instances, or a function on a provider.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.action stop instance=web1
        salt-run cloud.action whoami provider=prod

    func
        Required. The driver's action or function. Any argument not named here goes to it.

    instance, instances, cloudmap
        Run it as ``-a`` does: on one name, a list of names, or the hosts of a map file.

    provider
        Run it as ``-f`` does, on this provider.

    opts
        A mapping of options that override the main cloud file's, such as ``{parallel: True}``.

    test
        ``True`` to report what would be done, and change nothing.

    Gives its result by provider and driver, and for an action by name. Needs what the driver's
    action or function does.
    """
    given = {"func": func, "cloudmap": cloudmap, "instances": instances}
    given |= {"provider": provider, "instance": instance}

    def call(client: Any, own: dict[str, object]) -> object:
        return client.action(*[own.pop(key) for key in given], own)

    return _run("action", call, opts, given, kwargs)


def create(provider: str, instances: object, opts: _Options = None, **kwargs: object) -> object:
    """Create instances without a profile.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.create prod web1 image=ami-0123456789abcdef0 size=t3.micro

    provider
        Required. The provider's alias.

    instances
        Required. The hosts' names. Any argument not named here is a setting, as in a profile.

    opts
        A mapping of options that override the main cloud file's, such as ``{parallel: True}``.

    test
        ``True`` to report what would be done, and change nothing.

    Gives each host's result by name. Needs what the driver's ``create`` does.
    """

    def call(client: Any, own: dict[str, object]) -> object:
        return stand_ins.create(client, own.pop("provider"), own.pop("instances"), own)

    return _run("create", call, opts, {"provider": provider, "instances": instances}, kwargs)
