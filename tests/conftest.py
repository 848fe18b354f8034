import hypothesis
import pytest

from saltext_ec2xacct.sandbox import guard
from tests.support.fleet import Fleet

guard.install()

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def fleet(salt_sandbox):
    return Fleet(salt_sandbox)
