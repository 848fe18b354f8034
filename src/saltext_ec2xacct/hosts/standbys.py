"""Leaves out of a survey the second instance of each host that is being replaced."""

import collections
import contextlib

from saltext_ec2xacct.fleet.survey import Survey
from saltext_ec2xacct.master.store import Reader
from saltext_ec2xacct.master.store import Unreadable


def has_shared_names(survey: Survey) -> bool:
    return bool(_shared_names(survey))


def hidden(records: Reader, survey: Survey) -> Survey:
    """Give the survey with one live instance for each host: the one that its record names."""
    standbys: set[str] = set()
    for name in _shared_names(survey):
        with contextlib.suppress(Unreadable):  # The join reports a damaged record.
            for record in (record for record in records.named(name) if record.replacement):
                own = [f.instance for f in survey.live(name) if record.includes(f.instance)]
                own.sort(key=lambda instance: not record.describes(instance))
                standbys.update(instance.id for instance in own[1:])
    if not standbys:
        return survey
    return Survey([f for f in survey.found if f.instance.id not in standbys], survey.misses)


def _shared_names(survey: Survey) -> list[str]:
    counts = collections.Counter(f.instance.name for f in survey.found if f.instance.live)
    return [name for name, count in counts.items() if count > 1]
