"""Every listing ends, even behind a proxy that loses the page token."""

import pytest

from saltext_ec2xacct.identity import transport
from tests.support.fleet import DEV
from tests.unit import test_inventory
from tests.unit import test_providers_runner


@pytest.fixture
def lost_tokens(monkeypatch, aws_sandbox):
    send = transport.send

    def without_token(target, keys, operation, params):
        assert len(aws_sandbox.calls(operation)) < 10, "the listing does not end"
        return send(target, keys, operation, {k: v for k, v in params.items() if k != "NextToken"})

    monkeypatch.setattr(transport, "send", without_token)


def test_an_ec2_listing_that_repeats_a_page_fails(fleet, lost_tokens):
    fleet.aws.add_instance(DEV, "web1")
    fleet.aws.habits.empty_pages = True

    report = test_inventory.run(fleet.salt, provider="dev")

    assert report["retcode"] != 0
    assert "repeats a page" in str(report)
    assert len(fleet.aws.calls("DescribeInstances")) == 2


@pytest.mark.slow
def test_an_organisation_listing_that_repeats_a_page_writes_nothing(salt_sandbox, lost_tokens):
    org = test_providers_runner.Org(salt_sandbox)
    org.aws.habits.empty_pages = True

    report = org.write()

    assert report["retcode"] != 0
    assert "repeats a page" in str(report)
    assert len(org.aws.calls("ListAccounts")) == 2
    assert not org.file.exists()
