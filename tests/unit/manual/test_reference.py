"""The generated reference is up to date, and each entry says what a user needs."""

import ast
import re

import botocore.session
import pytest
import salt.modules.cloud
import salt.states.cloud
from docutils.utils import SystemMessage

from reference import entry_points
from reference import files
from reference import markdown
from saltext_ec2xacct.onboarding import permissions

DRIVER = entry_points.functions("clouds/ec2.py")
OTHERS = [
    *entry_points.functions("runners/ec2xacct*.py", "ec2xacct."),
    *entry_points.functions("runners/cloud.py", "cloud."),
    *entry_points.functions("states/ec2xacct.py", "ec2xacct."),
    *entry_points.functions("pillar/ec2xacct.py"),
    *entry_points.functions("roster/ec2xacct.py"),
]
#: Nobody has a reason to call these.
UNCALLED = ("get_configured_provider", "optimize_providers", "update_pricing", "show_pricing")
PARTS = {
    "an example in a code-block": r"\.\. code-block::",
    "its result, after 'Gives' or 'The result'": r"Gives\b|The\s+result|``changes``",
    "its IAM actions, after 'Needs'": r"Needs\b",
}


def named_arguments(function):
    terms = re.findall(r"^(\S.*)\n {4}\S", function.doc, re.MULTILINE)
    return {name for term in terms for name in term.split(", ")}


def test_the_generated_files_are_up_to_date():
    stale = [str(path.relative_to(files.ROOT)) for path in files.stale()]

    assert stale == [], f"Run `{files.COMMAND}`, or `python -m reference`, and commit the result."


def test_each_block_is_on_one_page():
    manual = "".join(page.read_text() for page in files.ROOT.glob("docs/*.md"))

    assert sorted(re.findall(r"<!-- generated: ([^.]+)", manual)) == sorted(files.BLOCKS)


def test_each_docstring_has_an_example_a_result_and_its_iam_actions():
    lacking = [
        f"{function.name} lacks {part}"
        for function in [*DRIVER, *OTHERS]
        for part, pattern in PARTS.items()
        if function.name not in UNCALLED and not re.search(pattern, function.doc)
    ]

    assert lacking == []


def test_each_parameter_is_described():
    lacking = [
        f"{function.name}: {parameter.arg}"
        for function in OTHERS
        for parameter in (*function.node.args.args, *function.node.args.kwonlyargs)
        if parameter.arg not in named_arguments(function)
    ]

    assert lacking == []


def test_each_argument_that_the_driver_accepts_is_described():
    described = {function.name: named_arguments(function) for function in DRIVER}
    accepted = [
        (function.name, argument.value)
        for function in entry_points.functions("functions/*.py")
        for call in ast.walk(function.node)
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("call.takes", "call.is_function")
        for argument in call.args
        if isinstance(argument, ast.Constant)
        and function.name in described
        and not function.name.startswith("volume_")  # These find the volume_id themselves.
    ]

    assert ("attach_volume", "device") in accepted
    assert [(name, key) for name, key in accepted if key not in described[name]] == []


@pytest.mark.parametrize("core", [salt.modules.cloud, salt.states.cloud])
def test_each_function_that_we_take_from_salt_is_described(core):
    doc = ast.get_docstring(entry_points.module(f"{core.__name__.split('.')[1]}/cloud.py"))
    names = [
        name.rstrip("_")
        for name, value in vars(core).items()
        if getattr(value, "__module__", None) == core.__name__
        and not name.startswith(("_", "network_", "virtual_interface_"))
    ]

    assert names
    assert [name for name in names if not re.search(rf"cloud\.{name}\b", doc)] == []


def test_each_iam_action_of_ec2_is_one_that_ec2_has():
    pages = "".join((files.ROOT / "docs" / p).read_text() for p in ("functions.md", "runners.md"))
    operations = botocore.session.get_session().get_service_model("ec2").operation_names

    assert set(re.findall(r"`ec2:(\w+)`", pages)) - set(operations) == set()


def test_a_policy_can_be_printed_for_each_iam_action_that_the_driver_names():
    printable = permissions.BASE.union(*permissions.COMMANDS.values())
    lacking = [
        (function.name, action)
        for function in DRIVER
        for action in re.findall(r"``(ec2:\w+)``", function.doc)
        if action not in printable and function.name not in ("create", "destroy")
    ]

    assert lacking == [], "Add these to COMMANDS in onboarding/permissions.py."


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        ("Run ``a*`` on <b>.", [r"Run `a*` on \<b>."]),
        ("CLI Example:\n\n.. code-block:: bash\n\n    a | b", ["```bash\na | b\n```"]),
        ("- one\n  more\n- two", ["- one\n  more\n- two"]),
        (
            "a, b\n    ``x|y``\n    z",
            ["| Argument | Meaning |\n|---|---|\n| `a`, `b` | `x\\|y` z |"],
        ),
        (".. versionadded:: 1.1.0", ["*New in 1.1.0.*"]),
    ],
)
def test_a_docstring_becomes_markdown(docstring, expected):
    assert markdown.of_docstring(docstring, "example") == expected


@pytest.mark.parametrize("docstring", ["An ``open literal", "1. A numbered list"])
def test_a_docstring_that_cannot_be_shown_is_an_error_that_names_it(docstring):
    with pytest.raises((SystemMessage, ValueError), match=r"ec2xacct\.example"):
        markdown.of_docstring(docstring, "ec2xacct.example")
