"""Has botocore remember what it would work out anew, to the same result, in every test.

Each sandbox has a new address, and so new sessions and clients.
"""

import copy

import botocore.client
import botocore.hooks


def _remember(owner, name, key):
    original, known = getattr(owner, name), {}

    def remembered(self, argument):
        if (found := key(argument)) not in known:
            known[found] = original(self, argument)
        return copy.copy(known[found])

    setattr(owner, name, remembered)


def _version(model):
    return model.service_name, model.api_version


def install():
    _remember(botocore.hooks.EventAliaser, "_alias_event_name", str)
    _remember(botocore.client.ClientCreator, "_create_methods", _version)
    _remember(botocore.client.ClientCreator, "_create_name_mapping", _version)
