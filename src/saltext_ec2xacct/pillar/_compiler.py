"""Keeps a minion's own data out of one key of the pillar that Salt is compiling.

Salt hands an external pillar a copy of what the minion sent, and merges the original in again at
the end. The result is cached, and ``salt -I`` goes by it. Only the compiler has that original, and
Salt passes it to no external pillar, so it is taken from the call stack.
"""

import inspect
from collections.abc import MutableMapping

import salt.pillar

from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure


class TooLate(ConfigError):
    """The pillar runs after the top file. The message names no account, so a minion may see it."""


def reserve(key: str, pillar: MutableMapping[str, object]) -> None:
    """Remove what has come in under the key of the external pillar of the same name."""
    claimed = _remove(key, pillar)
    compiler = _caller()
    if compiler is None:
        raise Failure(
            f"On this Salt, a minion's own pillar could replace {key}. Upgrade saltext-ec2xacct."
        )
    collected = getattr(compiler, "pillar_data", {})  # Salt 3008's pillar so far, with both below.
    from_salt_ssh = compiler.opts.get("pillar")
    claims = [_remove(key, sent) for sent in (compiler.pillar_override, from_salt_ssh, collected)]
    if not compiler.opts.get("ext_pillar_first"):
        # Salt has matched the top file already, so a claim may have won secrets.
        if claimed or any(claims):
            pillar.clear()
            collected.clear()
        raise TooLate(
            "Set ext_pillar_first: True in the master file, and restart the master. Without it, "
            "the top file is matched on what a host says of itself."
        )
    if key in (compiler.ext or ()):
        raise ConfigError(f"A minion may not set options. Remove {key} from on_demand_ext_pillar.")
    # A later source may pass on what the minion sent, so ours runs once more. The list is a copy.
    sources = compiler.opts["ext_pillar"]
    if key not in sources[-1]:
        sources.append(next({key: source[key]} for source in sources if key in source))


def _remove(key: str, data: object) -> bool:
    """Remove a key, and those that could be read as it: in bytes, or with a path after it."""
    if not isinstance(data, MutableMapping):
        return False
    found = [name for name in data if name == key.encode() or str(name).partition(":")[0] == key]
    for name in found:
        del data[name]
    return bool(found)


def _caller() -> "salt.pillar.Pillar | None":
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(owner := frame.f_locals.get("self"), salt.pillar.Pillar):
            return owner
    return None
