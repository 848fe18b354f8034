"""What keeps the suite quick. If it stopped working, every other test would still pass."""

import os
import types

import pytest

from tests.support import sampling


@pytest.mark.parametrize("program", ["salt-call", "salt-cloud", "salt-run"])
def test_a_command_runs_in_a_fork_unless_python_would_start_otherwise(
    salt_sandbox, fork_server, program
):
    command, usual = salt_sandbox.command(program, "--no-such-option"), salt_sandbox.environment()

    status, _, stderr = fork_server.run(command, usual)

    assert (status, "--no-such-option" in stderr) == (os.EX_USAGE, True)
    assert fork_server.run(command, usual | {"TZ": "Asia/Tokyo"}) is None


@pytest.mark.parametrize(("whole", "count"), [(False, 3), (True, 10)])
def test_a_sample_keeps_its_order_and_a_whole_sweep_every_case(monkeypatch, whole, count):
    monkeypatch.setattr(sampling, "WHOLE", whole)

    taken = sampling.some(range(10), 3)

    assert taken == sorted(set(taken)) and len(taken) == count


def test_the_quick_loop_keeps_every_table_and_draws_on_every_file():
    class Item(types.SimpleNamespace):
        __hash__, __eq__ = object.__hash__, object.__eq__

    tables = [Item(path="table", fixturenames=[]) for _ in range(5)]
    costly = [Item(path=path, fixturenames=["aws_sandbox"]) for path in "aaaaaabccc"]

    kept = sampling.with_few_costly(tables + costly, 5)

    assert [item.path for item in kept] == [*["table"] * 5, *"aabcc"]
