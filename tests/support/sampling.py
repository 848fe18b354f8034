"""Chooses the cases that a run tries, where trying them all takes too long for every change.

SWEEP_SEED picks another sample. With ``all``, as in the ``sweeps`` session, nothing is left out.
"""

import collections
import itertools
import os
import random

SEED = os.environ.get("SWEEP_SEED", "1")
WHOLE = SEED == "all"


def some(cases, count, salt=""):
    """Give so many of the cases, in their order. Another ``salt`` gives another choice."""
    cases = list(cases)
    if WHOLE or len(cases) <= count:
        return cases
    chosen = random.Random(f"{SEED} {salt}").sample(range(len(cases)), count)
    return [cases[place] for place in sorted(chosen)]


def _grouped(items, key):
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def as_marked(items):
    """Keep N of the cases of each test that is marked ``sampled(N)``."""
    kept = []
    for test, cases in _grouped(items, lambda item: item.nodeid.partition("[")[0]).items():
        marker = cases[0].get_closest_marker("sampled")
        kept += some(cases, marker.args[0], test) if marker and marker.args else cases
    return kept


def with_few_costly(items, count):
    """Keep the tables, and so many tests with a sandbox or a folder, from each file in turn."""
    costly = [item for item in items if {"aws_sandbox", "tmp_path"} & set(item.fixturenames)]
    random.Random(SEED).shuffle(costly)
    rounds = itertools.zip_longest(*_grouped(costly, lambda item: item.path).values())
    left_out = set([item for turn in rounds for item in turn if item][count:])
    return [item for item in items if item not in left_out]
