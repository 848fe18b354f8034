"""The ``cloud`` runner, for reactors and orchestrations. It works with any driver.

It stands in for Salt's own, which Salt 3008 lacks. A function that changes something takes
``test=True``, and then only reports what it would do. A job fails when one of its hosts does.
It ignores ``deploy: False`` in the main cloud file, so set that in the provider or profile.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import salt.utils.args

from saltext_ec2xacct.saltcore import stand_ins

__context__: dict[str, object]

_Options = dict[str, object] | None


@contextlib.contextmanager
def _client(opts: _Options = None, kwargs: _Options = None) -> Iterator[Any]:
    with stand_ins.runner_job(globals(), (kwargs or {}).get("test"), opts) as client:
        yield client


def _own(kwargs: dict[str, object]) -> dict[str, object]:
    """Drop ``test``, and what the publisher adds."""
    return {k: v for k, v in salt.utils.args.clean_kwargs(**kwargs).items() if k != "test"}


def list_sizes(provider: str = "all") -> object:
    """List instance types.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_sizes prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_sizes`` does.
    """
    with _client() as client:
        return client.list_sizes(provider)


def list_images(provider: str = "all") -> object:
    """List images.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_images prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_images`` does.
    """
    with _client() as client:
        return client.list_images(provider)


def list_locations(provider: str = "all") -> object:
    """List regions.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_locations prod

    provider
        A provider's alias. The default is ``all``.

    Gives the listing by provider and driver. Needs what the driver's ``avail_locations`` does.
    """
    with _client() as client:
        return client.list_locations(provider)


def query(query_type: str = "list_nodes") -> object:
    """List every provider's instances, as ``salt-cloud -Q`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.query

    query_type
        The driver's listing to run. The default is ``list_nodes``.

    Gives the instances by provider, driver and name. Needs what the driver's ``list_nodes`` does.
    """
    with _client() as client:
        return client.query(query_type)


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
    with _client() as client:
        return client.full_query(query_type)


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
    with _client() as client:
        return client.select_query(query_type)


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
    rest = _own(kwargs)
    given_profile, given_names = rest.pop("profile", None), rest.pop("names", None)
    prof, instances = prof or given_profile, instances or given_names
    if not prof or not instances:
        __context__["retcode"] = 1
        return {"Error": "Give a profile and names: salt-run cloud.profile PROFILE NAME,NAME"}
    with _client(opts, kwargs) as client:
        return client.profile(prof, instances, **rest)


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
    with _client(opts, kwargs) as client:
        return client.map_run(path, **_own(kwargs))


def destroy(instances: object, opts: _Options = None, test: object = None) -> object:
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
    with _client(opts, {"test": test}) as client:
        return client.destroy(instances)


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
    with _client(opts, kwargs) as client:
        return client.action(func, cloudmap, instances, provider, instance, _own(kwargs))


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
    with _client(opts, kwargs) as client:
        return stand_ins.create(client, provider, instances, _own(kwargs))
