"""``ec2xacct.audit``: compares AWS with the master, and prunes what ended hosts have left."""

import collections
import dataclasses
import functools
import typing
from collections.abc import Iterator

from saltext_ec2xacct import values
from saltext_ec2xacct.config import arguments
from saltext_ec2xacct.config.cloud_files import CloudFiles
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2 import leftovers
from saltext_ec2xacct.ec2.instances import Instance
from saltext_ec2xacct.ec2.leftovers import Leftover
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.fleet.survey import Miss
from saltext_ec2xacct.hosts import recorded
from saltext_ec2xacct.hosts.minions import Minions
from saltext_ec2xacct.hosts.requests import Target
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.master.launches import Record
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.upkeep import filters
from saltext_ec2xacct.upkeep import findings
from saltext_ec2xacct.upkeep import prune
from saltext_ec2xacct.upkeep.findings import Finding


def run(cloud: CloudFiles, args: arguments.Given) -> dict[str, object]:
    """Prune if that is asked for, and report what is then left to settle."""
    pruning, test = (values.boolean(args[key], key) for key in ("prune", "test"))
    if pruning:
        cloud.require_whole()  # A file that Salt could not read may say what a destroy releases.
    audit = _Audit(cloud, args)
    pruned = audit.prune(test) if pruning else []
    kinds = typing.get_args(findings.Kind)
    found = sorted(
        audit.findings(),
        key=lambda f: (kinds.index(f.kind), f.provider, f.region or "", f.name or "", f.id or ""),
    )
    failed = filters.failures(cloud, audit.misses)
    return {
        "findings": [dataclasses.asdict(finding) for finding in found],
        "pruned": pruned,
        "test": test,
        "failures": failed,
        "retcode": int(bool(failed) or any(row["result"] == "failed" for row in pruned)),
    }


class _Audit:
    def __init__(self, cloud: CloudFiles, args: arguments.Given) -> None:
        self._master, self._config = Master.of(cloud.config), cloud.config
        self._names = arguments.names(args["name"])
        self._scope = filters.Scope.of(cloud.config, args)
        narrowed = any(args[key] is not None for key in ("provider", "account", "region"))
        #: Whether every provider is known, and is asked in every region.
        self._everywhere = not narrowed and not cloud.complaints
        #: The places that answered, by alias and region.
        self._answered: dict[tuple[str, str], Account] = {}
        #: The recorded hosts that are confirmed to have ended.
        self._ended: list[tuple[Record, Target]] = []
        self._unconfirmed: list[tuple[Record, Failure]] = []
        #: The launches that are too recent for EC2's listings to be trusted.
        self._awaited: list[Record] = []

        # Read first, so that a host which is launched meanwhile is not missed in the listing.
        self._minions = Minions(self._master)
        taken = self._scope.take(self._list, also=self._recorded_regions())
        self._listed, self.misses = taken.found, taken.misses
        self._locate(self._unlisted())

    def _list(self, account: Account) -> list[Instance]:
        found = instances.search(account, detail=False)
        self._answered[account.alias, account.region] = account
        return found

    def _recorded_regions(self) -> dict[str, set[str]]:
        """Give the regions that have launches, which ``-L`` may have put anywhere."""
        regions = collections.defaultdict(set)
        for record in self._minions.records:
            regions[record.alias].add(record.region)
        return regions

    def _unlisted(self) -> list[Record]:
        """Give the wanted records for which the listing has no live instance."""
        live = (found.instance for found in self._listed if found.instance.live)
        matched = {id(self._minions.record_of(instance)) for instance in live}
        return [
            record
            for record in self._minions.records
            if id(record) not in matched
            and filters.is_named(self._names, record.name, record.instance_id)
            and self._is_in_scope(record)
            and not self._is_silent(record)
            and not self._is_busy(record)
        ]

    def _is_in_scope(self, record: Record) -> bool:
        if self._scope.regions and record.region not in self._scope.regions:
            return False
        if provider := recorded.provider_of(self._config, record):
            return any(provider is chosen for chosen in self._scope.providers)
        own = self._config.providers.get(record.alias)
        return self._everywhere and (own is None or own.enabled)

    def _is_silent(self, record: Record) -> bool:
        """Tell whether a record's account has failed to answer, in any region."""
        return any(
            miss.alias == record.alias or (miss.account_id or "") == record.account_id
            for miss in self.misses
        )

    def _is_busy(self, record: Record) -> bool:
        """Tell whether the create of a record is still under way, and so holds its name."""
        if record.finished:
            return False
        try:
            with dataclasses.replace(self._master.locks, timeout=0).names([record.name]):
                return False
        except Failure:
            return True

    def _locate(self, records: list[Record]) -> None:
        """Ask for each record's instance by its id, since a listing's silence proves nothing."""
        locate = functools.partial(recorded.locate, self._config)
        answers = fanout.run(locate, records, self._config.concurrency)
        for record, answer in zip(records, answers, strict=True):
            if isinstance(answer, recorded.Unconfirmed):
                self._unconfirmed.append((record, answer))
            elif isinstance(answer, recorded.TooRecent):
                self._awaited.append(record)
            elif isinstance(answer, Failure):
                if not self._is_silent(record):
                    self.misses.append(Miss(record.alias, record.account_id, record.region, answer))
            elif not answer.instance.live:
                self._ended.append((record, answer))
        self._ended = [pair for pair in self._ended if not self._is_silent(pair[0])]

    def prune(self, test: bool) -> list[dict[str, object]]:
        """Finish the destroy of each host that has ended, and give a row for each."""
        rows = prune.run(self._master, self._ended, test)
        if not test:  # One that is still on record has failed, perhaps for being live after all.
            self._ended = [pair for pair in self._ended if not self._is_on_record(pair[0])]
        return rows

    def _is_on_record(self, record: Record) -> bool:
        return self._master.launches.path(record).exists()

    def findings(self) -> Iterator[Finding]:
        """Give the findings that ``name`` asks for."""
        unused = self._find_leftovers()
        # Read again: a prune has changed it, and a create that has begun since owns what it made.
        minions = Minions(self._master)
        for finding in (*self._about_hosts(minions), *self._about_leftovers(minions, unused)):
            if filters.is_named(self._names, finding.name, finding.id):
                yield finding

    def _about_hosts(self, minions: Minions) -> Iterator[Finding]:
        master = self._master
        listed = [(found, minions.of(found)) for found in self._listed]
        live = [(found, minion) for found, minion in listed if found.instance.live]
        for found, minion in live:
            if minion.record and not minion.record.finished:
                if not self._is_busy(minion.record):
                    yield findings.unfinished(master, minion.record, found)
            elif minion.key != "accepted":
                yield findings.no_key(found, minion)
        yield from findings.namesakes(live, self._config.option("unique_names", True))
        for record in self._awaited:
            if not record.finished:
                yield findings.unfinished(master, record, None)
        for record, target in self._ended:
            if self._is_on_record(record):
                yield findings.ended(master, record, target)
        for record, reason in self._unconfirmed:
            yield findings.unconfirmed(master, record, str(reason))
        if self._everywhere and not self.misses:  # Or the key's host may live where we did not see.
            gone = [record for record, _ in self._ended]
            yield from findings.stale_keys(master, minions, listed, gone)

    def _find_leftovers(self) -> list[tuple[Account, Leftover]]:
        ranks = {provider.alias: rank for rank, provider in enumerate(self._scope.providers)}
        places: dict[tuple[str, str], Account] = {}
        for account in sorted(self._answered.values(), key=lambda a: (ranks[a.alias], a.region)):
            places.setdefault((account.known_id or account.alias, account.region), account)

        def find(account: Account) -> list[Leftover]:
            account.find_id()
            return leftovers.find(account)

        accounts = list(places.values())
        unused: dict[str, tuple[Account, Leftover]] = {}
        answers = fanout.run(
            find, accounts, self._config.concurrency, arguments.progress("Checked")
        )
        for account, answer in zip(accounts, answers, strict=True):
            if isinstance(answer, Failure):
                self.misses.append(Miss(account.alias, account.known_id, account.region, answer))
            else:
                unused |= {item.id: (account, item) for item in answer if item.id not in unused}
        return list(unused.values())

    def _about_leftovers(
        self, minions: Minions, unused: list[tuple[Account, Leftover]]
    ) -> Iterator[Finding]:
        pruned = [record for record, _ in self._ended]
        by_token = {record.token: record for record in (*pruned, *minions.records)}
        awaited = {record.token for record in self._awaited}
        for account, item in unused:
            record = by_token.get(item.launch_id)
            if record and (record.token in awaited or self._is_busy(record)):
                continue  # Its create has yet to attach it.
            this_masters = item.launch_id.startswith(self._master.launches.token_prefix)
            if record or this_masters or instances.is_id(item.launch_id):
                yield findings.leftover(account, item, record.name if record else item.host)
