"""Turns a docstring, which is reStructuredText as Salt expects, into Markdown."""

import re
import textwrap
from collections.abc import Iterable
from collections.abc import Sequence

import docutils.core
from docutils import nodes
from docutils.parsers import rst


class _VersionAdded(rst.Directive):
    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        return [nodes.paragraph("", "", nodes.emphasis("", f"New in {self.arguments[0]}."))]


rst.directives.register_directive("versionadded", _VersionAdded)


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return "|" + "".join(f" {text} |" if text else " |" for text in texts)

    return "\n".join([line(heading), "|---" * len(heading) + "|", *map(line, rows)])


def of_docstring(text: str, where: str, level: int = 3) -> list[str]:
    """Give a docstring's blocks. A definition list is its arguments, and becomes a table."""
    options = {"halt_level": 2, "doctitle_xform": False, "syntax_highlight": "none"}
    document = docutils.core.publish_doctree(text, where, settings_overrides=options)
    return _blocks(document, level)


def _blocks(parent: nodes.Element, level: int) -> list[str]:
    found = []
    for node in parent.children:
        match node:
            case nodes.paragraph() if node.astext() == "CLI Example:":
                continue
            case nodes.paragraph():
                found.append(_inline(node))
            case nodes.literal_block():
                language = "".join(node["classes"][1:]) or "text"
                found.append(f"```{language}\n{node.astext()}\n```")
            case nodes.bullet_list():
                items = ("\n\n".join(_blocks(item, level)) for item in node.children)
                found.append("\n".join("-" + textwrap.indent(item, "  ")[1:] for item in items))
            case nodes.definition_list():
                found += _arguments(node, level)
            case nodes.section():
                found += _blocks(node, level)
            case nodes.title():
                found.append(f"{'#' * level} {_inline(node)}")
            case _:
                raise ValueError(
                    f"{node.document['source']} has a {node.tagname}, which the reference cannot "
                    "show. Use paragraphs, bullets, code blocks and a definition list."
                )
    return found


def _arguments(listed: nodes.definition_list, level: int) -> list[str]:
    """Give a row for each argument. What a cell cannot hold, such as a list, follows the table."""
    rows, after = [], []
    for term, definition in listed.children:
        names = ", ".join(f"`{name}`" for name in term.astext().split(", "))
        first, *rest = _blocks(definition, level)
        rows.append([names, f"{first.removesuffix(':')}. See below." if rest else first])
        after += [f"{names}:", *rest] if rest else []
    return [table(["Argument", "Meaning"], rows), *after]


def _inline(node: nodes.Node) -> str:
    match node:
        case nodes.Text():
            return re.sub(r"[*<\\]", r"\\\g<0>", node.astext())
        case nodes.literal():
            return f"`{node.astext()}`"
    text = "".join(map(_inline, node.children))
    mark = {nodes.emphasis: "*", nodes.strong: "**"}.get(type(node), "")
    return f"{mark}{text}{mark}"
