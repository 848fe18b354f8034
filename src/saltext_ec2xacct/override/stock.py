"""Salt's ``salt.utils.aws`` as it was before the patch."""

from collections.abc import Mapping
from types import ModuleType
from types import SimpleNamespace
from typing import Any

#: The live module, for its constants and the functions that are left alone.
module: Any = None
#: The functions that were replaced.
original = SimpleNamespace()


def keep(patched: ModuleType, functions: Mapping[str, Any]) -> None:
    global module
    module = patched
    vars(original).update(functions)
