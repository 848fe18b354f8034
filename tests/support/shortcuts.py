"""Has botocore and Salt remember what they would work out anew, to the same end, in every test.

Each sandbox has a new address, and so new sessions and clients. A new Python does without these.
"""

import copy
import sys

import botocore.client
import botocore.hooks
import salt.utils.entrypoints


def _remember(owner, name, key, give=copy.copy):
    original, known = getattr(owner, name), {}

    def remembered(*args, **kwargs):
        if (found := key(*args, **kwargs)) not in known:
            known[found] = original(*args, **kwargs)
        return give(known[found])

    setattr(owner, name, remembered)


def _model_source(creator, service, api_version=None):
    return frozenset(creator._loader.search_paths), service, api_version


def _installed(group, name=None):
    return tuple(sys.path), group, name


def install():
    creator = botocore.client.ClientCreator
    _remember(creator, "_load_service_model", _model_source, give=lambda model: model)
    _remember(creator, "_create_methods", lambda _, model: model)
    _remember(creator, "_create_name_mapping", lambda _, model: model)
    _remember(botocore.hooks.EventAliaser, "_alias_event_name", lambda _, event: event, give=str)
    _remember(salt.utils.entrypoints, "iter_entry_points", _installed)
