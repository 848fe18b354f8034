"""The reference of what Salt's loader finds, read from the source without importing it."""

import ast
import functools
import pathlib
from dataclasses import dataclass

from reference import markdown

PACKAGE = pathlib.Path(__file__).parents[1] / "src" / "saltext_ec2xacct"

#: The driver's functions go under the first heading whose mark is in their first example.
_DRIVER_HEADINGS = {
    "Actions on an instance": "salt-cloud -a ",
    "Functions on a provider": "salt-cloud -f ",
    "Volumes by name": "salt-call ",
    "Commands": "salt-cloud ",
    "Other functions": "",
}


@dataclass
class Function:
    #: As a user calls it, such as ``ec2xacct.plan``.
    name: str
    node: ast.FunctionDef

    @property
    def doc(self) -> str:
        return ast.get_docstring(self.node) or ""

    def described(self, level: int) -> list[str]:
        return [f"{'#' * level} {self.name}", *markdown.of_docstring(self.doc, self.name)]


@functools.cache
def module(path: str) -> ast.Module:
    return ast.parse((PACKAGE / path).read_bytes())


def functions(pattern: str, prefix: str = "") -> list[Function]:
    """List the public functions of the files that match, in the order of the source."""
    return [
        Function(prefix + node.name, node)
        for path in sorted(PACKAGE.glob(pattern))
        for node in module(str(path)).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    ]


def _introduction(path: str) -> list[str]:
    return markdown.of_docstring(ast.get_docstring(module(path)) or "", path)


def _link(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '')})"


def _described(listed: list[Function], level: int) -> list[str]:
    return [block for function in listed for block in function.described(level)]


def _driver() -> list[str]:
    groups: dict[str, list[Function]] = {"Commands": []} | {name: [] for name in _DRIVER_HEADINGS}
    for function in functions("clouds/ec2.py"):
        example = function.doc.partition(".. code-block:: bash")[2].strip().partition("\n")[0]
        heading = next(name for name, mark in _DRIVER_HEADINGS.items() if mark in example)
        groups[heading].append(function)
    index = [[name, ", ".join(_link(f.name) for f in listed)] for name, listed in groups.items()]
    blocks = [*_introduction("clouds/ec2.py"), markdown.table(["Kind", "Names"], index)]
    for heading, listed in groups.items():
        blocks += [f"## {heading}", *_described(listed, 3)]
    return blocks


def _runners() -> list[str]:
    listed = sorted(functions("runners/ec2xacct*.py", "ec2xacct."), key=lambda f: f.name)
    index = [[_link(f.name), markdown.of_docstring(f.doc, f.name)[0]] for f in listed]
    return [markdown.table(["Runner", "What it does"], index), *_described(listed, 2)]


def _only_function(path: str) -> list[str]:
    (function,) = functions(path)
    return markdown.of_docstring(function.doc, path)


BLOCKS = {
    "driver": _driver,
    "cloud module": lambda: _introduction("modules/cloud.py"),
    "cloud states": lambda: _introduction("states/cloud.py"),
    "states": lambda: [
        *_introduction("states/ec2xacct.py"),
        *_described(functions("states/ec2xacct.py", "ec2xacct."), 3),
    ],
    "pillar": lambda: _only_function("pillar/ec2xacct.py"),
    "roster": lambda: _only_function("roster/ec2xacct.py"),
    "runners": _runners,
    "cloud runner": lambda: [
        *_introduction("runners/cloud.py"),
        *_described(functions("runners/cloud.py", "cloud."), 3),
    ],
}
