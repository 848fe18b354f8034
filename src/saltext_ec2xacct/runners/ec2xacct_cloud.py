"""The ``cloud`` runner, for a Salt that has none. Reactors and orchestrations call it."""

import importlib.util
import os
from typing import Any

import salt.cloud
import salt.utils.args

__virtualname__ = "cloud"

__opts__: dict[str, Any]
__context__: dict[str, Any]

_Options = dict[str, Any] | None


def __virtual__() -> str | tuple[bool, str]:
    if importlib.util.find_spec("salt.runners.cloud"):
        return False, "Salt has its own cloud runner."
    return __virtualname__


def _client(opts: _Options = None) -> Any:
    client = salt.cloud.CloudClient(os.path.join(os.path.dirname(__opts__["conf_file"]), "cloud"))
    client.opts.update(opts if isinstance(opts, dict) else {})
    return client


def _own(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Less what the publisher adds."""
    return dict(salt.utils.args.clean_kwargs(**kwargs))


def list_sizes(provider: str = "all") -> Any:
    """List instance types.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_sizes prod
    """
    return _client().list_sizes(provider)


def list_images(provider: str = "all") -> Any:
    """List images.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_images prod
    """
    return _client().list_images(provider)


def list_locations(provider: str = "all") -> Any:
    """List regions.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.list_locations prod
    """
    return _client().list_locations(provider)


def query(query_type: str = "list_nodes") -> Any:
    """List every provider's instances, as ``salt-cloud -Q`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.query
    """
    return _client().query(query_type)


def full_query(query_type: str = "list_nodes_full") -> Any:
    """List instances in full, as ``salt-cloud -F`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.full_query
    """
    return _client().full_query(query_type)


def select_query(query_type: str = "list_nodes_select") -> Any:
    """List the fields in ``query.selection``, as ``salt-cloud -S`` does.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.select_query
    """
    return _client().select_query(query_type)


def profile(
    prof: str | None = None, instances: Any = None, opts: _Options = None, **kwargs: Any
) -> Any:
    """Create instances from a profile. ``profile=`` and ``names=`` may be used instead.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.profile prod-web web1,web2
    """
    rest = _own(kwargs)
    stated_profile, stated_names = rest.pop("profile", None), rest.pop("names", None)
    prof, instances = prof or stated_profile, instances or stated_names
    if not prof or not instances:
        __context__["retcode"] = 1
        return {"Error": "Give a profile and names: salt-run cloud.profile PROFILE NAME,NAME"}
    return _client(opts).profile(prof, instances, **rest)


def map_run(path: str | None = None, opts: _Options = None, **kwargs: Any) -> Any:
    """Run a map, from a file or from ``map_data=``.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.map_run /etc/salt/cloud.maps.d/web.map
    """
    return _client(opts).map_run(path, **_own(kwargs))


def destroy(instances: Any, opts: _Options = None) -> Any:
    """Destroy instances by name.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.destroy web1,web2
    """
    return _client(opts).destroy(instances)


def action(
    func: str | None = None,
    cloudmap: str | None = None,
    instances: Any = None,
    provider: str | None = None,
    instance: str | None = None,
    opts: _Options = None,
    **kwargs: Any,
) -> Any:
    """Run an action on instances, or a function on a provider.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.action stop instance=web1
        salt-run cloud.action whoami provider=prod
    """
    return _client(opts).action(func, cloudmap, instances, provider, instance, _own(kwargs))


def create(provider: str, instances: Any, opts: _Options = None, **kwargs: Any) -> Any:
    """Create instances without a profile.

    CLI Example:

    .. code-block:: bash

        salt-run cloud.create prod web1 image=ami-0123456789abcdef0 size=t3.micro
    """
    return _client(opts).create(provider, instances, **_own(kwargs))
