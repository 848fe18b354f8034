"""The rules of a roll that need no sandbox."""

import pytest

from saltext_ec2xacct.deploy import calls
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.reconcile import rolling
from saltext_ec2xacct.settings import table
from saltext_ec2xacct.settings.roll_keys import Call


def read(value):
    return table.read({"health_check": value}, "health_check", "Profile 'web'")


@pytest.mark.parametrize(
    ("written", "read_as"),
    [
        ("state.apply", [Call("state.apply")]),
        (["cmd.run 'a b' cwd=/"], [Call("cmd.run", ("a b", "cwd=/"))]),
        ({"call": ["cmd.run", "it's"], "timeout": 5}, [Call("cmd.run", ("it's",), None, 5)]),
        ([{"call": "x.y", "result": None}], [Call("x.y", (), (None,))]),
        (False, []),
    ],
)
def test_calls_are_read(written, read_as):
    assert read(written) == read_as


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["curl localhost"], "item 1 needs a call that starts with a function"),
        ([{"result": 0}], "needs a call"),
        ([{"call": "x.y", "reslt": 0}], "Write result"),
        ([{"cmd.run echo a": "b"}], "quote the whole call"),
        (["cmd.run 'a"], "cannot be split"),
    ],
)
def test_a_slip_in_a_call_is_refused(written, message):
    with pytest.raises(ConfigError, match=message):
        read(written)


@pytest.mark.parametrize(
    ("expected", "reply", "passes"),
    [
        (None, {"ret": True, "retcode": 0}, True),
        (None, {"ret": {"state": {"result": True}}, "retcode": 0}, True),
        (None, {"ret": {"state": {"result": False}}, "retcode": 2}, False),
        (None, {"ret": False, "retcode": 0}, False),
        (None, {"ret": "", "retcode": 0}, False),
        (None, {}, False),
        ((0,), {"ret": 0, "retcode": 0}, True),
        ((0,), {"ret": False, "retcode": 0}, False),
        ((True,), {"ret": 1, "retcode": 0}, False),
        (("ok",), {"ret": "ok", "retcode": 1}, False),
        ((None,), {}, False),
    ],
)
def test_what_passes(expected, reply, passes):
    assert (calls.objection(Call("x.y", (), expected), reply) is None) == passes


@pytest.mark.parametrize(
    ("due", "size", "waves"),
    [
        ("db cache web1 web2", 1, "db|cache|web1|web2"),
        ("db web1 web2 web3", 2, "db|web1 web2|web3"),
        ("db web1 web2 web3", 9, "db|web1 web2 web3"),
        ("", 2, ""),
    ],
)
def test_no_host_is_down_beside_one_that_it_requires(due, size, waves):
    order = {"db": [], "cache": ["db"], "web1": ["cache"], "web2": ["cache"], "web3": ["cache"]}

    assert "|".join(map(" ".join, rolling.waves(order, due.split(), size))) == waves
