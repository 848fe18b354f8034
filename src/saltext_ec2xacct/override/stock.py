"""Salt's ``salt.utils.aws`` as it was before the patch."""

from types import SimpleNamespace
from typing import Any

#: The live module, for its constants and the functions that are left alone.
module: Any = None
#: The functions that were replaced.
original = SimpleNamespace()
