"""A plan in a file: ``plan save=FILE`` writes it, and ``apply plan=FILE`` keeps to it.

The file is never a list of orders. Apply plans again with the saved arguments and images, and goes
on only if that gives the same plan.
"""

import dataclasses
import json
import pathlib
import secrets
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from saltext_ec2xacct import values
from saltext_ec2xacct.config.arguments import Given
from saltext_ec2xacct.ec2 import lookups
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import Failure
from saltext_ec2xacct.master import files
from saltext_ec2xacct.master.events import Place
from saltext_ec2xacct.master.master import Master
from saltext_ec2xacct.reconcile import plan_facts
from saltext_ec2xacct.reconcile.steps import Step

FORMAT = 1
_KIND = "saltext-ec2xacct plan"
#: The arguments of a plan that say nothing of what an apply is to do.
_NOT_SAVED = ("save", "hard", "detailed_exitcode")
#: The arguments that apply takes with ``plan=``. ``map`` is one because the file may have moved,
#: and only its content is compared.
_BESIDE = ("plan", "test", "map")
_MOST_LINES = 20

#: Each step with its row in the plan's report.
Rows = Collection[tuple[Step, Mapping[str, Any]]]


@dataclass(frozen=True)
class Resolved:
    """The id that a name had in one account and region."""

    provider: str
    region: str
    kind: str
    #: The name that was looked up, and then whatever narrowed the search.
    asked: list[str | None]
    id: str

    @property
    def key(self) -> tuple[str | None, ...]:
        return self.provider, self.region, self.kind, *self.asked


@dataclass(frozen=True)
class SavedPlan:
    #: The plan's random id, which is also the salt of its digests.
    id: str
    arguments: dict[str, object]
    resolved: list[Resolved]
    hosts: plan_facts.Facts

    @classmethod
    def of(cls, master: Master, args: Given, rows: Rows) -> "SavedPlan":
        """Take down a plan that was made through ``exact(master)``."""
        plan_id = secrets.token_hex(16)
        kept = {k: value for k, value in args.items() if k not in _NOT_SAVED and value is not None}
        return cls(plan_id, kept, _resolved(master), plan_facts.take(rows, plan_id))

    def arguments_for(self, given: Given) -> Given:
        """Give an apply's arguments, which are the saved ones. Refuse any that would alter them."""
        stated = {key: value for key, value in given.items() if value is not None}
        beside = [key for key in _BESIDE if key != "map" or "map" in self.arguments]
        if others := [key for key in stated if key not in beside]:
            raise ConfigError(
                f"A saved plan has its own arguments, so plan= takes no {', '.join(others)}. To "
                "change them, save another plan."
            )
        if unknown := sorted(self.arguments.keys() - (given.keys() - {"plan", "test"})):
            raise ConfigError(
                f"The plan has {', '.join(unknown)}, which this release's plan does not take. "
                "Save it again with this release."
            )
        return {**given, **self.arguments, **stated}

    def require_current(self, master: Master, rows: Rows, quietly: bool) -> None:
        """Raise unless today's plan is the saved one, and fire an event either way."""
        if error := self._why_stale(master, rows):
            if not quietly:
                self._fire(master, "refused", "plan refused", error=error)
            raise Failure(error)
        if not quietly:
            self._fire(master, "applying", "applying plan")

    def _why_stale(self, master: Master, rows: Rows) -> str:
        failed = {step.host.label: step.error for step, _ in rows if step.verdict}
        then = {label: facts for label, facts in self.hosts.items() if label not in failed}
        now = plan_facts.take([(step, row) for step, row in rows if not step.verdict], self.id)
        lines = [
            *(f"{label} cannot be planned now. {error}" for label, error in failed.items()),
            *self._moved(master),
            *plan_facts.changes(then, now),
        ]
        more = [f"And {len(lines) - _MOST_LINES} more."] if len(lines) > _MOST_LINES else []
        told = [*lines[:_MOST_LINES], *more, "Nothing was changed. Save a new plan."]
        return " ".join(["The plan no longer holds.", *told]) if lines else ""

    def _moved(self, master: Master) -> Iterator[str]:
        then = {one.key: one.id for one in self.resolved}
        for one in _resolved(master):
            if then.get(one.key, one.id) != one.id:
                yield (
                    f"In AWS, the {one.kind} {one.asked[0]} of {one.provider}, {one.region}, was "
                    f"{then[one.key]}, and is now {one.id}."
                )

    def _fire(self, master: Master, suffix: str, label: str, **data: object) -> None:
        data |= {"plan": self.id, "stack": self.arguments.get("stack")}
        master.events.fire(f"plan_{self.id}", suffix, label, data, Place(None, None))


def exact(master: Master, saved: SavedPlan | None = None) -> Master:
    """Give a master that resolves each name once, and takes a saved plan's images as they are."""
    answers: dict[tuple[str, str], dict[lookups.Key, object]] = {}
    for one in saved.resolved if saved else ():
        if one.kind in lookups.MOVING:
            answers.setdefault((one.provider, one.region), {})[(one.kind, *one.asked)] = one.id
    return dataclasses.replace(master, answers=answers)


def _resolved(master: Master) -> list[Resolved]:
    found = [
        Resolved(alias, region, str(kind), asked, str(answer))
        for (alias, region), answers in (master.answers or {}).items()
        for (kind, *asked), answer in answers.items()
        if kind in (*lookups.MOVING, *lookups.NAMED)
    ]
    return sorted(found, key=lambda one: repr(one.key))


def make_room(value: object) -> pathlib.Path:
    """Remove the plan that ``save=`` names, so that none is left to apply if this one fails."""
    path = pathlib.Path(values.text(value, "save"))
    try:
        if path.exists():
            if not path.is_file() or (path.stat().st_size and _stored(path) is None):
                raise ConfigError(f"save: {path} exists, and is no saved plan. Name another file.")
            path.resolve().unlink()
    except OSError as error:
        raise ConfigError(f"save: cannot replace {path}: {error.strerror}.") from error
    return path


def write(path: pathlib.Path, plan: SavedPlan) -> None:
    content = {"kind": _KIND, "format": FORMAT, **dataclasses.asdict(plan)}
    try:
        files.replace(path.resolve(), json.dumps(content, indent=1, default=str).encode() + b"\n")
    except OSError as error:
        raise ConfigError(f"save: cannot write {path}: {error.strerror}.") from error


def _stored(path: pathlib.Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        return None
    return stored if isinstance(stored, dict) and stored.get("kind") == _KIND else None


def read(value: object) -> SavedPlan:
    path = pathlib.Path(values.text(value, "plan"))
    try:
        stored = _stored(path)
    except OSError as error:
        raise ConfigError(f"plan: cannot read {path}: {error.strerror}.") from error
    if stored is None:
        raise ConfigError(f"plan: {path} is no saved plan. ec2xacct.plan save=FILE writes one.")
    if stored.get("format") != FORMAT:
        raise ConfigError(
            f"plan: {path} has format {stored.get('format')}, and this release reads {FORMAT}. "
            "Save it again with this release."
        )
    try:
        resolved = [Resolved(**one) for one in stored["resolved"]]
        hosts = {
            label: {part: dict(facts[part]) for part in ("settings", "record", "step")}
            for label, facts in stored["hosts"].items()
        }
        return SavedPlan(str(stored["id"]), dict(stored["arguments"]), resolved, hosts)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"plan: {path} is damaged. Save it again.") from error
