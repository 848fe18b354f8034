"""Words the faults of YAML files and templates without quoting them, as they may hold secrets.

It also refuses YAML that Salt would misread or never finish.
"""

import contextlib
import contextvars
import functools
import logging
import re
from collections.abc import Iterator
from typing import Any

import salt.utils.yamlloader
import yaml

from saltext_ec2xacct import scoped
from saltext_ec2xacct.errors import ConfigError

#: The most values that a file may hold once its aliases are expanded. Salt visits each of them.
_MOST_VALUES = 5_000_000
#: White space, such as a web page leaves in pasted text, that YAML takes for part of a word.
_ODD_SPACE = "[\xa0\u1680\u2000-\u200b\u202f\u205f\u3000]"
_NO_BREAK = "a no-break space; type an ordinary space"

_checking = contextvars.ContextVar("ec2xacct_checking_yaml", default=False)

_rendering = contextvars.ContextVar("ec2xacct_rendering", default=False)
# Salt logs the lines around a fault, and at the debug level the whole text.
for _name in ("salt.template", "salt.utils.templates"):
    logging.getLogger(_name).addFilter(lambda _record: not _rendering.get())


class Hazard(yaml.constructor.ConstructorError):
    """Valid YAML that Salt reads, and that nobody can have meant."""

    def __init__(self, problem: str, node: yaml.Node) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


def describe(error: object, text: str = "") -> str:
    """Say where and what the fault is. PyYAML's own text quotes the line, which may be a secret."""
    mark, problem = getattr(error, "problem_mark", None), str(getattr(error, "problem", ""))
    if mark is None:
        return ""
    if not problem.startswith("found conflicting ID"):
        problem = re.sub(r""" ['"][^\s'"]{3}.*""", "", problem)
    usual = f" at line {mark.line + 1} ({problem})"
    parsed = isinstance(error, yaml.constructor.ConstructorError)
    return usual if parsed else stray_character(text, mark.line + 1) or usual


def stray_character(text: str, fault: int) -> str:
    """Name what pasting has left at the line of a fault, since PyYAML does not."""
    # The parser often stumbles only on the line after the one that has it.
    for number, line in list(enumerate(text.split("\n"), 1))[max(fault - 2, 0) : fault]:
        if re.match(r" *\t\s*\S", line) and number == fault:
            return f" at line {number} (a tab; indent with spaces)"
        if re.match(rf"[ -]*([^\s:#]+:)?{_ODD_SPACE}", line):
            return f" at line {number} ({_NO_BREAK})"
        if line.startswith("```"):
            return f" at line {number} (a Markdown fence; delete the line)"
    return ""


def checking() -> contextlib.AbstractContextManager[None]:
    """Have Salt's YAML loader raise ``Hazard``, before it expands any alias."""
    _wrap_loader()
    return scoped.setting(_checking, True)


@functools.cache
def _wrap_loader() -> None:
    loader = salt.utils.yamlloader.SaltYamlSafeLoader
    original = loader.construct_document

    def construct_document(self: Any, node: yaml.Node) -> object:
        if _checking.get():
            _check(node, {})
        return original(self, node)

    loader.construct_document = construct_document


def _check(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Give the number of values that a node expands to, visiting each node only once."""
    if isinstance(node, yaml.ScalarNode):
        if not node.style and re.match(f"-?{_ODD_SPACE}", node.value):
            raise Hazard(_NO_BREAK, node)
        return 1
    if node not in sizes:
        sizes[node] = _MOST_VALUES  # A node that holds itself meets this size, and is refused.
        pairs = isinstance(node, yaml.MappingNode)
        children = [child for pair in node.value for child in pair] if pairs else node.value
        sizes[node] = 1 + sum(_check(child, sizes) for child in children)
        if sizes[node] > _MOST_VALUES:
            raise Hazard(f"aliases multiply to over {_MOST_VALUES:,} values", node)
    return sizes[node]


@contextlib.contextmanager
def rendering(subject: str, yaml_text: str = "") -> Iterator[None]:
    """Turn a failure to render into an error that gives the line's number and the reason."""
    try:
        with scoped.setting(_rendering, True):
            yield
    except UnicodeError:
        raise ConfigError(f"{subject} is not UTF-8 text. Save it as UTF-8.") from None
    except Exception as error:  # A renderer may raise anything.
        if in_yaml := describe(getattr(error, "error", None)):
            raise ConfigError(f"{subject} is not valid YAML once rendered{in_yaml}.") from None
        line = getattr(error, "line_num", None)
        if stray := stray_character(yaml_text, line or 0):
            raise ConfigError(f"{subject} is not valid YAML{stray}.") from None
        place = f" at line {line}" if line else ""
        raise ConfigError(f"{subject} cannot be rendered{place}: {_render_reason(error)}") from None


def _render_reason(error: Exception) -> str:
    lines = str(getattr(error, "error", error)).strip().splitlines() or [type(error).__name__]
    # Some renderers give a whole traceback, whose last line is the reason.
    reason = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    if not re.search("is undefined|has no attribute|No (filter|test) named|conflicting ID", reason):
        # Those four errors quote only a name. Any other may quote the file's text, or a value.
        reason = re.sub(r"""(['"])[^\s'"]{2}.*?[^\s'"]\1(?!\w)""", "'...'", reason)
    return f"{reason.rstrip('.')}."
