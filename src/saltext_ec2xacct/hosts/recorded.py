"""Finds what became of a recorded launch that a listing by name does not show."""

import contextlib
from xml.etree.ElementTree import Element

from saltext_ec2xacct.config.cloud import CloudConfig
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import waiting
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.master import launches
from saltext_ec2xacct.master.launches import Record


class Unconfirmed(Failure):
    """The instance is not to be seen, but that does not show that it has ended."""


class TooRecent(Failure):
    """The instance is not to be seen, and EC2 may only be slow to list it."""


def provider_of(config: CloudConfig, record: Record) -> Provider | None:
    """Give the enabled provider that made a launch, or else another that reaches its account."""
    own = config.providers.get(record.alias)
    if own and own.enabled and record.account_id in (None, _account_id(own) or record.account_id):
        return own
    twins = (p for p in config.enabled if record.account_id and _account_id(p) == record.account_id)
    return next(twins, None)


def _account_id(provider: Provider) -> str | None:
    with contextlib.suppress(Failure):  # Whatever uses the provider reports its settings.
        return provider.account().known_id
    return None


def locate(config: CloudConfig, record: Record) -> Target:
    """Give the recorded instance, live or ended. Raise if neither can be confirmed."""
    what = f"{record.name} ({record.instance_id or 'launch ' + record.token})"
    provider = provider_of(config, record)
    if provider is None:
        raise Unconfirmed(
            f"{what} was launched by provider '{record.alias}', and no enabled provider reaches "
            "that account now."
        )
    account = provider.account(record.region)
    if instance := _look_up(account, record):
        return Target(record.name, provider.alias, instance)
    if record.recent:
        raise TooRecent(
            f"A launch of {record.name} was sent to {account} {record.age:.0f} s ago, and EC2 "
            f"does not list it yet. Try again in {launches.LAG - record.age:.0f} s at the latest."
        )
    if record.account_id is None or record.account_id != account.find_id():
        raise Unconfirmed(
            f"{what} is not in {account}, but its launch record does not show that this is the "
            "account that it was launched in."
        )
    return Target(record.name, provider.alias, _forgotten(record), listed=False)


def _look_up(account: Account, record: Record) -> Instance | None:
    if (instance_id := record.instance_id) is None:
        found = instances.launched_with(account, record.token)
        return min(found, key=lambda i: (not i.live, i.name != record.name), default=None)
    pace = waiting.Pace(15 if record.recent else 0, max_failures=1)
    with contextlib.suppress(waiting.Timeout):
        return waiting.until(lambda: instances.by_id(account, instance_id), pace, instance_id)
    return None


def _forgotten(record: Record) -> Instance:
    return Instance(
        id=record.instance_id or "",
        name=record.name,
        state="terminated",
        account_id=record.account_id or "",
        region=record.region,
        client_token=record.token,
        reservation=Element("item"),
        item=Element("item"),
        launched="",
        image="",
        size="",
        private_ip="",
        public_ip="",
    )
