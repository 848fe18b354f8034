"""Asks many accounts for their instances, and keeps track of those that did not answer."""

import collections
import functools
import logging
import threading
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field

from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.errors import UNREACHABLE
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet.provider import Provider
from saltext_ec2xacct.identity.account import Account

log = logging.getLogger(__name__)

#: Accounts that must fail to reach a region, with none succeeding, before the rest stop trying.
_FAILURES_TO_GIVE_UP = 3
#: A message about more providers than this gives only their aliases.
_MOST_IN_DETAIL = 5


@dataclass(frozen=True)
class Found:
    instance: Instance
    #: Every provider that reaches it, in the order of the configuration.
    aliases: list[str]

    def __str__(self) -> str:
        return f"{self.instance} under provider '{self.aliases[0]}'"


@dataclass(frozen=True)
class Miss:
    #: Empty for a provider file that cannot be read, and so could hold any provider.
    alias: str
    account_id: str | None
    region: str | None
    error: Failure


def describe(misses: Iterable[Miss]) -> list[str]:
    """Tell each cause once, with the providers that it affects."""
    by_cause = collections.defaultdict(list)
    for miss in misses:
        by_cause[miss.error.cause].append(miss)
    return [_describe(cause, affected) for cause, affected in by_cause.items()]


def _describe(cause: str, misses: list[Miss]) -> str:
    if not misses[0].alias:
        return str(misses[0].error)
    places: dict[str, list[str]] = {}
    for miss in misses:
        place = places.setdefault(miss.alias, [f"account {miss.account_id or 'unknown'}"])
        place += filter(None, [miss.region])
    named = ", ".join(
        f"'{alias}' ({', '.join(place)})" if len(places) <= _MOST_IN_DETAIL else f"'{alias}'"
        for alias, place in places.items()
    )
    if len(places) == 1:
        return f"Provider {named} could not be listed. {misses[0].error}"
    return f"Providers {named} could not be listed. {cause}"


@dataclass
class Survey:
    found: list[Found] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Found]]:
        index = collections.defaultdict(list)
        for found in self.found:
            index[found.instance.id].append(found)
            if not instances.is_id(found.instance.name):
                index[found.instance.name].append(found)
        return dict(index)

    @functools.cached_property
    def _live_ids(self) -> dict[str, set[str]]:
        return {name: {f.instance.id for f in self.live(name)} for name in self._by_name}

    def is_shared(self, name: str, instance_id: str | None) -> bool:
        """Tell whether a live instance other than this one has the name."""
        live = self._live_ids.get(name, set())
        return len(live) > (instance_id in live)

    def matching(self, name: str, alias: str | None = None) -> list[Found]:
        """Give what has this name or id, in any state."""
        return [found for found in self._by_name.get(name, ()) if alias in (None, *found.aliases)]

    def live(self, name: str, alias: str | None = None) -> list[Found]:
        return [found for found in self.matching(name, alias) if found.instance.live]

    def missed(self, aliases: Collection[str | None]) -> list[Miss]:
        return [miss for miss in self.misses if miss.alias in aliases]


class _Reach:
    """Spares each further account the timeouts of a region that nobody can reach."""

    def __init__(self) -> None:
        self._asking = self._failures = 0
        self._answered = False
        self._changed = threading.Condition()

    def ask(self, account: Account, ask: Callable[[Account], list[Instance]]) -> list[Instance]:
        with self._changed:
            # After a failure, wait for the calls under way to show whether the region answers.
            self._changed.wait_for(lambda: not (self._in_doubt() and self._asking))
            if not self._answered and self._failures >= _FAILURES_TO_GIVE_UP:
                raise AwsError(
                    f"Region {account.region} gave other accounts no answer ({UNREACHABLE}), so "
                    "this one was not asked. Check the network, proxy and endpoint settings.",
                    UNREACHABLE,
                )
            self._asking += 1
        answered = unreachable = False
        try:
            found = ask(account)
            answered = True
            return found
        except Failure as error:
            unreachable = error.code == UNREACHABLE
            raise
        finally:
            with self._changed:
                self._asking -= 1
                self._answered |= answered
                self._failures += unreachable
                self._changed.notify_all()

    def _in_doubt(self) -> bool:
        return not self._answered and 0 < self._failures < _FAILURES_TO_GIVE_UP


def _route(account: Account) -> Hashable:
    """Give an account's route to AWS. If one account gets no answer by it, no other will."""
    return account.region, account.home_region, account.identity.connection


def take(
    providers: Iterable[Provider],
    ask: Callable[[Account], list[Instance]],
    concurrency: int,
    *,
    also: Mapping[str, Collection[str]] | None = None,
    only: Collection[str] = (),
    progress: fanout.Progress | None = None,
) -> Survey:
    """Ask each provider in each of its regions, which ``also`` adds to and ``only`` replaces."""
    survey = Survey()
    places: list[tuple[Provider, Account]] = []
    for provider in providers:
        try:
            extra = (also or {}).get(provider.alias, ())
            regions = dict.fromkeys(only or [*provider.regions(), *extra])
            places += [(provider, provider.account(region)) for region in regions]
        except Failure as error:
            survey.misses.append(Miss(provider.alias, None, None, error))
    reach = {_route(account): _Reach() for _, account in places}
    answers = fanout.run(
        lambda place: reach[_route(place[1])].ask(place[1], ask),
        places,
        concurrency,
        progress,
        meanwhile=lambda: places[0][1].warm("ec2") if places else None,
    )
    answered = {
        provider.alias
        for (provider, _), answer in zip(places, answers, strict=True)
        if not isinstance(answer, Failure)
    }
    seen: dict[tuple[str, str], Found] = {}
    for (provider, account), answer in zip(places, answers, strict=True):
        if not isinstance(answer, Failure):
            for instance in answer:
                key = (instance.region, instance.id)
                seen.setdefault(key, Found(instance, [])).aliases.append(provider.alias)
            continue
        miss = Miss(provider.alias, account.known_id, account.region, answer)
        asked_for = only or account.region in (also or {}).get(provider.alias, ())
        if provider.alias in answered and not asked_for and is_shut(provider, account, answer):
            log.warning(
                "%s Give the provider a location to stop it being searched.", *describe([miss])
            )
        else:
            survey.misses.append(miss)
    survey.found = list(seen.values())
    return survey


def is_shut(provider: Provider, account: Account, error: Failure) -> bool:
    """Tell whether a region that nobody chose is one that the account may not use at all."""
    refused = isinstance(error, AwsError) and (error.denied or error.code == "AuthFailure")
    return refused and provider.only_by_default(account.region)
