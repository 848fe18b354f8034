"""Makes a Salt process run its own ec2 driver, and sends that driver's calls to the sandbox.

The sandbox's guard runs this after it has installed itself. Modules are patched as they are
imported, so that a timed command loads nothing that it would not have loaded.
"""

import importlib.machinery
import os
import sys
import urllib.parse

_PACKAGE = "saltext_ec2xacct"


def _hide_our_entry_point(entrypoints):
    every = entrypoints.iter_entry_points

    def iter_entry_points(group, name=None):
        return [one for one in every(group, name) if one.value != _PACKAGE]

    entrypoints.iter_entry_points = iter_entry_points


def _send_to_the_sandbox(sessions):
    sandbox = urllib.parse.urlsplit(os.environ["AWS_ENDPOINT_URL"])
    send = sessions.Session.send

    def redirected(session, request, **options):
        meant = urllib.parse.urlsplit(request.url)
        request.headers.setdefault("Host", meant.netloc)  # The signature covers it.
        request.url = meant._replace(scheme=sandbox.scheme, netloc=sandbox.netloc).geturl()
        return send(session, request, **{**options, "proxies": {}})

    sessions.Session.send = redirected


_PATCHES = {
    "salt.utils.entrypoints": _hide_our_entry_point,
    "requests.sessions": _send_to_the_sandbox,
}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        _PATCHES[self.name](module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _PATCHES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = _Loader(name, spec.origin)
        return spec


if not hasattr(sys.modules.get("sitecustomize"), "_guard"):
    # Python would only print an exception, and go on to run stock against AWS.
    os.write(2, b"The stock driver runs only behind the sandbox's guard.\n")
    os._exit(1)
sys.modules[_PACKAGE] = None  # An import of it now fails.
sys.meta_path.insert(0, _Finder)
