import pytest

from tests.support.launching import only_prod
from tests.support.safety import skip_pauses


@pytest.fixture
def ec2(fleet, monkeypatch):
    """A client of the prod account, which is then the only one."""
    skip_pauses(monkeypatch)
    fleet.aws.habits.launch_limit = None
    return only_prod(fleet)
