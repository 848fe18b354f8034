import logging
import pathlib
import tempfile

import hypothesis
import pytest

from saltext_ec2xacct.identity import transport
from saltext_ec2xacct.sandbox import guard
from tests.support.fleet import Fleet
from tests.support.sshd import running

guard.install()

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_unconfigure():
    # At exit, Salt replays its buffered log records to a stream that pytest has closed.
    logging.raiseExceptions = False


@pytest.fixture
def fleet(salt_sandbox):
    return Fleet(salt_sandbox)


@pytest.fixture
def lost_tokens(monkeypatch, aws_sandbox):
    """The driver's page tokens never arrive, as behind a proxy that drops them."""
    send = transport.send

    def without_token(target, keys, operation, params):
        assert len(aws_sandbox.calls(operation)) < 10, "the listing does not end"
        return send(target, keys, operation, {k: v for k, v in params.items() if k != "NextToken"})

    monkeypatch.setattr(transport, "send", without_token)


@pytest.fixture
def sshd():
    # Not tmp_path: Salt puts these paths in shell commands unquoted.
    with tempfile.TemporaryDirectory() as folder, running(pathlib.Path(folder, "sshd")) as started:
        yield started
