"""Which key adoption binds to a host, on made-up sources: no sandbox and no files."""

import dataclasses

import pytest

from saltext_ec2xacct.fleet.survey import Found
from saltext_ec2xacct.hosts import bindings
from saltext_ec2xacct.hosts import join
from saltext_ec2xacct.hosts.bindings import Terms
from saltext_ec2xacct.master.minion_keys import Machine
from tests.unit.hosts.test_join import ENDED
from tests.unit.hosts.test_join import IN_DEV
from tests.unit.hosts.test_join import INDEXED
from tests.unit.hosts.test_join import SILENT
from tests.unit.hosts.test_join import on_record
from tests.unit.hosts.test_join import seen
from tests.unit.hosts.test_join import sources
from tests.unit.hosts.test_join import wanted

SHORT, DNS = "ip-10-0-0-1", "ip-10-0-0-1.ec2.internal"


def like(found, **fields):
    return Found(dataclasses.replace(found.instance, **fields), found.aliases)


ONE = like(seen(), private_dns=DNS)
ID = ONE.instance.id
SAME_ADDRESS = like(seen(3, "db1", alias="dev"), private_dns=DNS, private_ip="10.0.0.1")
OURS = like(ONE, client_token="ec2xacct1-5d435609-0")
HERE, THERE = (Machine(None, frozenset([address])) for address in ("10.0.0.1", "10.9.9.9"))
DOMAIN = {"minion": {"append_domain": "example.com"}}

#: The accepted keys with their minions' reports, the rest of the world, and then the bound id or
#: the obstacle, by a map and by a filter.
CASES = {
    "no key": ({}, {}, None, "nothing"),
    "no key, and our token": ({}, {"listed": [OURS]}, None, None),
    "no key, and a silent account": ({}, {"misses": SILENT}, None, "nothing"),
    "a name": ({"web1": None}, {}, "web1", "name only"),
    "a name and our token": ({"web1": None}, {"listed": [OURS]}, "web1", "web1"),
    "a name and its address": ({"web1": HERE}, {}, "web1", "web1"),
    "a name and its id": ({"web1": Machine(ID, frozenset())}, {}, "web1", "web1"),
    "another address": ({"web1": THERE}, {"listed": [OURS]}, "anothers", "anothers"),
    "its address, and another id": (
        {"web1": Machine("i-0000000f", HERE.addresses)},
        {},
        "anothers",
        "anothers",
    ),
    "a predecessor's": ({"web1": HERE}, {"records": [on_record(ENDED)]}, "anothers", "anothers"),
    "perhaps a predecessor's": (
        {"web1": None},
        {"records": [on_record(ENDED, None)]},
        "contested",
        "contested",
    ),
    "another driver's": (
        {"web1": None},
        {"index": {"web1": {"driver": "gce"}}},
        "anothers",
        "anothers",
    ),
    "a namesake": ({"web1": HERE}, {"listed": [ONE, IN_DEV]}, "contested", "contested"),
    "an ended namesake": ({"web1": HERE}, {"listed": [ONE, ENDED]}, "web1", "web1"),
    "a silent account": ({"web1": HERE}, {"misses": SILENT}, "contested", "contested"),
    "an account not asked": ({"web1": HERE}, {"sought": ()}, "contested", "contested"),
    "a domain": ({"web1.example.com": None}, {"vm": DOMAIN}, "web1.example.com", "nothing"),
    "a domain, and a namesake": (
        {"web1.example.com": HERE},
        {"vm": DOMAIN, "listed": [ONE, IN_DEV]},
        "contested",
        "nothing",
    ),
    "a domain that is another's name": (
        {"web1.example.com": HERE},
        {"vm": DOMAIN, "listed": [ONE, seen(4, "web1.example.com")]},
        "contested",
        "nothing",
    ),
    "a domain added since": ({"web1": HERE}, {"vm": DOMAIN}, None, "web1"),
    "the same, by the index": ({"web1": HERE}, {"vm": DOMAIN, "index": INDEXED}, "web1", "web1"),
    "its instance id": ({ID: None}, {"listed": [ONE, IN_DEV], "misses": SILENT}, ID, ID),
    "its DNS name": ({DNS: None}, {}, DNS, "name only"),
    "its short DNS name": ({SHORT: HERE}, {}, SHORT, SHORT),
    "a DNS name twice": ({DNS: HERE}, {"listed": [ONE, SAME_ADDRESS]}, "contested", "contested"),
    "a DNS name twice, and stated": (
        {DNS: HERE},
        {"listed": [ONE, SAME_ADDRESS], "vm": {"minion": {"id": DNS}}},
        DNS,
        "contested",
    ),
    "a DNS name from before its launch": (
        {DNS: HERE},
        {"listed": [like(ONE, created="2030-01-31T12:00:00.000Z")]},
        None,
        "nothing",
    ),
    "two keys": ({"web1": HERE, DNS: HERE}, {}, "several keys", "several keys"),
    "two keys, one another's": ({"web1": THERE, DNS: HERE}, {}, DNS, DNS),
    "recorded": ({"web1": THERE}, {"records": [on_record(ONE)], "misses": SILENT}, "web1", "web1"),
    "recorded without a key": ({"web1": None}, {"records": [on_record(ONE, None)]}, "web1", "web1"),
    "the same, and tagged with another name": (
        {"web1": None},
        {"listed": [OURS], "records": [on_record(OURS, None, name="db1", minion_id=None)]},
        "web1",
        "name only",
    ),
    "recorded by a destroy": (
        {"web1": None},
        {"records": [on_record(ONE, origin="stranger")]},
        "web1",
        "name only",
    ),
    "rekeyed": ({"web1": HERE}, {"records": [on_record(ONE, "earlier")]}, "rekeyed", "rekeyed"),
}


@pytest.mark.parametrize("named", [True, False], ids=["map", "filter"])
@pytest.mark.parametrize("case", CASES)
def test_which_key_is_bound(case, named):
    machines, world, by_map, by_filter = CASES[case]
    world = {"listed": [ONE]} | world
    vm = world.pop("vm", {})
    known = sources(key=dict.fromkeys(machines, "key"), **world)
    known.keys.machines = machines
    listed = [join.of_instance(known, found) for found in world["listed"]]
    host = wanted(known, **vm) if named else listed[0]

    claims = bindings.claims_of(listed, [host] if named else [])
    binding = bindings.of(host, claims, Terms(named))

    assert (binding.obstacle or binding.minion_id) == (by_map if named else by_filter)
    assert bool(binding.objection) == bool(binding.obstacle) != bool(binding.evidence)
