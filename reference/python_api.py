"""The reference of what people import: ``boto3_session`` and the sandbox's classes."""

import ast
import itertools
import textwrap

from reference import entry_points
from reference import markdown


def _signature(node: ast.FunctionDef) -> str:
    """Give a function as it is called, without ``self`` or annotations."""
    if any(ast.unparse(decorator) == "property" for decorator in node.decorator_list):
        return node.name
    arguments = ast.parse(ast.unparse(node)).body[0].args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{node.name}({ast.unparse(arguments).removeprefix('self').lstrip(', ')})"


def _item(title: str, doc: str) -> str:
    text = "\n\n".join(markdown.of_docstring(doc, title))
    return f"- `{title}`:\n{textwrap.indent(text, '  ')}"


def _members(path: str, *class_names: str) -> list[str]:
    """Describe the last class, with its methods and ``#:`` attributes and those of the others."""
    lines = (entry_points.PACKAGE / path).read_text().splitlines()
    classes = {n.name: n for n in entry_points.module(path).body if isinstance(n, ast.ClassDef)}
    items = {}
    for node in (node for name in class_names for node in classes[name].body):
        if isinstance(node, ast.FunctionDef):
            if not node.name.startswith("_") and (doc := ast.get_docstring(node)):
                items[node.name] = _item(_signature(node), doc)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            above = (line.strip() for line in reversed(lines[: node.lineno - 1]))
            comment = list(itertools.takewhile(lambda line: line.startswith("#: "), above))
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            title = f"{name} = {ast.unparse(node.value)}" if node.value else name
            if comment and not name.startswith("_"):
                items[name] = _item(title, "\n".join(line[3:] for line in reversed(comment)))
    doc = ast.get_docstring(classes[class_names[-1]]) or ""
    return [*markdown.of_docstring(doc, path), "\n".join(items.values())]


def _session() -> list[str]:
    (function,) = entry_points.functions("session.py")
    return [_item(_signature(function.node), function.doc)]


BLOCKS = {
    "boto3_session": _session,
    "AwsSandbox": lambda: _members("sandbox/aws.py", "AwsSandbox"),
    "Habits": lambda: _members("sandbox/world.py", "Habits"),
    "SaltSandbox": lambda: _members("sandbox/salt.py", "ScratchSalt", "SaltSandbox"),
}
