import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from benchmarks import _pools
from reberth.events.errors import BadInput
from reberth.events.spec import HostSpec
from reberth.events.steps import Step
from reberth.services.planner.effort import FULL, QUICK, Effort
from reberth.services.planner.explain import explain
from reberth.services.planner.offline import situation_of
from reberth.services.planner.place import place, plan_failure
from reberth.services.planner.situation import HostCondition
from reberth.services.planner.verify import verify
from tests.planner.pools import codes, ends, pool, racks, rule, vm


def survivors(*sizes):
    return {f"on{n}": vm(size, f"h{n}") for n, size in enumerate(sizes, 1)}


def unstarted(hosts, resources, *more, **settings):
    """A pool in which only resources with a `host` run."""
    situation = pool(hosts, resources, *more, **settings)
    return replace(situation, homes={n: r.host for n, r in resources.items() if r.host})


def test_the_only_packing_is_found():
    lost = {name: vm(size, "h4") for name, size in zip("abcd", (10, 4, 4, 8), strict=True)}
    placed = ends(plan_failure(pool(4, survivors(26, 20, 22) | lost), ["h4"], FULL))
    assert (placed["a"], placed["d"], {placed["b"], placed["c"]}) == ("h3", "h2", {"h1", "h2"})


def test_both_dimensions_count():
    running = {"x": vm(16, "h1", 8), "y": vm(24, "h2", 14), "z": vm(32, "h3", 4)}
    lost = {"a": vm(8, "h4", 2), "b": vm(4, "h4", 8)}
    assert ends(plan_failure(pool(4, running | lost), ["h4"], FULL)) == {"a": "h2", "b": "h1"}


def test_room_is_made_with_one_migration_unless_that_is_turned_off():
    resources = survivors(8, 16, 16) | {"big": vm(28, "h4")}
    proposal = plan_failure(pool(4, resources), ["h4"], FULL)
    assert proposal.proven
    assert proposal.steps == (
        Step("migrate", "on1", "h1", "h2"),
        Step("start", "big", None, "h1", after=(0,)),
    )
    assert not plan_failure(pool(4, resources), ["h4"], QUICK).proven
    refused = plan_failure(pool(4, resources, make_room=False), ["h4"], QUICK)
    assert (refused.steps, refused.proven) == ((), True)
    assert refused.unplaced[0].reason.startswith("h1 has 24 MiB of memory free of the 28 MiB")


@pytest.mark.parametrize(("hosts", "slack", "pools"), [(3, 0, 100), (12, 0, 10), (31, 0.05, 5)])
def test_tight_pools_leave_nothing_stopped(hosts, slack, pools):
    for seed in range(pools):
        spec = _pools.tight_pool(seed, hosts, slack)
        proposal = plan_failure(situation_of(spec, 0), [_pools.last_host(spec)], FULL)
        assert (proposal.unplaced, proposal.proven) == ((), True), seed


def test_a_pool_too_hard_for_the_budget_gets_a_valid_plan_marked_unproven():
    spec = _pools.tight_pool(1, 31)
    situation = replace(situation_of(spec, 0), homes={})
    situation.homes.update({n: r.host for n, r in spec.resources.items() if n.startswith("base")})
    situation.hosts[_pools.last_host(spec)] = HostCondition(up=False)
    proposal = place(situation, list(spec.resources), Effort(steps=2_000, solver=0.002))
    assert not proposal.proven
    assert len(proposal.steps) > 5 * len(proposal.unplaced) > 0
    assert verify(situation, proposal.steps) is None


def test_tiers_then_priority_decide_and_tier_none_is_left_alone():
    lost = {
        "spare": vm(8, "h2", ha="best-effort", priority=9),
        "low": vm(8, "h2"),
        "high": vm(8, "h2", priority=1),
        "scratch": vm(1, "h2", ha="none"),
        "hands-off": vm(1, "h2", state="ignored"),
        "off": vm(30, "h1", state="stopped"),
    }
    proposal = plan_failure(pool(2, survivors(16) | lost), ["h2"], QUICK)
    assert list(ends(proposal)) == ["high", "low"]
    assert (codes(proposal), proposal.proven) == ({"spare": "no-capacity"}, True)


def test_a_start_waits_for_what_it_comes_after():
    resources = {
        "app": vm(after=("db",), priority=9),
        "db": vm(),
        "huge": vm(99),
        "orphan": vm(after=("huge",)),
    }
    proposal = place(unstarted(2, resources), list(resources), FULL)
    assert [(step.resource, step.after) for step in proposal.steps] == [("db", ()), ("app", (0,))]
    assert codes(proposal) == {"huge": "no-capacity", "orphan": "after"}


def test_a_further_dimension_exists_only_where_it_is_declared():
    hosts = {"h1": HostSpec(), "h2": HostSpec(capacity={"gpus": 1})}
    resources = dict.fromkeys("ab", vm(10**9, needs={"gpus": 1}))
    proposal = place(unstarted(hosts, resources), "ab", FULL)
    assert ends(proposal) == {"a": "h2"}
    assert "h2 has 0 gpus free of the 1 needed" in proposal.unplaced[0].reason


def test_reported_capacity_unmanaged_use_and_moves_in_flight_all_count():
    situation = unstarted({"h1": HostSpec(), "h2": HostSpec(20)}, {"a": vm(8, "h1"), "b": vm(13)})
    hosts = {"h1": HostCondition(memory=24, unmanaged_memory=4), "h2": HostCondition(memory=99)}
    moving = replace(situation, hosts=hosts, arrivals={"a": "h2"})
    assert codes(place(moving, ["b"], FULL)) == {"b": "no-capacity"}
    assert ends(place(replace(moving, homes={}), ["b"], FULL)) == {"b": "h1"}


def test_the_last_host_is_kept_unless_a_rule_or_a_ban_says_otherwise():
    resources = {"a": vm(), "busy": vm(20, "h2")}
    situation = unstarted(3, resources)
    assert ends(place(situation, ["a"], QUICK, {"a": "h2"})) == {"a": "h2"}
    banned = replace(situation, barred={"a": {"h2": "banned"}})
    assert ends(place(banned, ["a"], QUICK, {"a": "h2"})) == {"a": "h1"}
    wished = unstarted(3, resources, {"x": rule("location", "a", False, hosts=["h3"])})
    assert ends(place(wished, ["a"], QUICK, {"a": "h2"})) == {"a": "h3"}


def test_a_soft_apart_with_more_members_than_hosts_spreads_evenly():
    resources = dict.fromkeys("abcdef", vm()) | {"busy": vm(20, "h1")}
    homes = pool(3, resources, {"x": rule("apart", "a b c d e f", strict=False)}).homes
    assert Counter(homes[name] for name in "abcdef") == {"h1": 2, "h2": 2, "h3": 2}


def test_a_soft_together_looks_ahead_and_gives_way_before_anything_is_left():
    hosts = {"h1": HostSpec(10), "h2": HostSpec(16)}
    rules = {"x": rule("together", "a b", strict=False)}
    assert pool(hosts, dict.fromkeys("ab", vm(8)), rules).homes == {"a": "h2", "b": "h2"}
    assert pool(hosts, dict.fromkeys("ab", vm(9)), rules).homes == {"a": "h1", "b": "h2"}


def test_a_resource_with_no_wish_gives_way_to_one_that_has():
    hosts = {"h1": HostSpec(10), "h2": HostSpec(10)}
    resources = {"big": vm(9), "small": vm(8)}
    rules = {"x": rule("location", "small", strict=False, hosts=["h1"])}
    assert pool(hosts, resources, rules).homes == {"big": "h2", "small": "h1"}


def test_a_soft_apart_is_kept_when_the_first_to_choose_took_the_wrong_host():
    rules = {
        "x": rule("apart", "a b", strict=False),
        "y": rule("apart", "b c"),
    }
    assert pool(2, {"a": vm(2), "b": vm(1), "c": vm(1, "h2")}, rules).homes["a"] == "h2"


@pytest.mark.parametrize("memory", [0, 2])
def test_load_is_even(memory):
    homes = pool(4, {f"vm{number}": vm(memory) for number in range(12)}).homes
    assert set(Counter(homes.values()).values()) == {3}


@pytest.mark.parametrize(("tolerate", "host"), [(0, "h2"), (1, "h3")])
def test_the_last_room_for_the_largest_resource_is_kept_as_reserve(tolerate, host):
    situation = unstarted(3, survivors(24, 6, 12) | {"new": vm(4)}, tolerate=tolerate)
    assert ends(place(situation, ["new"], QUICK)) == {"new": host}


def test_why_gives_every_host_its_reason():
    resources = {"db": vm(8, "h1"), "replica": vm(1, "h2"), "big": vm(30, "h4")}
    rules = {
        "split": rule("apart", "db replica", by="rack"),
        "near": rule("location", "db", strict=False, hosts=["h6"]),
    }
    situation = pool(racks("abbcdef"), resources, rules)
    situation.hosts["h5"] = HostCondition(closed="is cordoned", drivers=frozenset({"ocf"}))
    situation = replace(situation, barred={"db": {"h7": "banned after start failure 1"}})
    assert explain(situation, "db") == {
        "h1": "holds it",
        "h2": "holds replica, which rule split keeps apart from it",
        "h3": "shares its rack with replica on h2, which rule split keeps apart from it",
        "h4": "has 2 MiB of memory free of the 8 MiB needed",
        "h5": "is cordoned; has no working libvirt driver",
        "h6": "could take it, with 32 MiB of memory free; is preferred by rule near",
        "h7": "is ruled out for db: banned after start failure 1",
    }


def test_a_rule_is_blamed_when_there_is_room():
    resources = {"a": vm(1, "h1"), "b": vm(1, "h2")}
    proposal = plan_failure(pool(2, resources, {"x": rule("apart", "a b")}), ["h2"], FULL)
    assert codes(proposal) == {"b": "rule"}
    assert proposal.unplaced[0].reason == "h1 holds a, which rule x keeps apart from it"


def test_an_unknown_host_is_bad_input():
    with pytest.raises(BadInput, match="there is no host h11; did you mean h1"):
        plan_failure(pool(2, "a"), ["h11"], FULL)


PLANS = """
import sys
from msgspec.structs import replace
from benchmarks import _pools
from reberth.services.planner import check, moves, offline, place
from reberth.services.planner.effort import FULL
from tests.planner.oracle import random_situation, random_spec

def turned(mapping):
    return dict(list(mapping.items())[:: int(sys.argv[1])])

situations = [random_situation(seed, lawful=seed % 2)[1] for seed in range(60)]
for each in [*situations, offline.situation_of(_pools.tight_pool(3, 12), 0)]:
    last, spec = _pools.last_host(each.spec), each.spec
    spec = replace(spec, **{k: turned(getattr(spec, k)) for k in ("hosts", "resources", "rules")})
    each = replace(each, spec=spec, homes=turned(each.homes), hosts=turned(each.hosts))
    print(place.plan_failure(each, [last], FULL), moves.drain(each, [last], FULL))
    print(moves.repair(each, FULL))
for seed in range(60):
    print(check.check(random_spec(seed, rules=9), {}))
"""


def test_the_same_pool_gives_the_same_plan_in_any_process_and_any_order_of_declaration():
    first, second = (
        subprocess.run(
            [sys.executable, "-c", PLANS, order],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout.splitlines()
        for seed, order in (("1", "1"), ("2", "-1"))
    )
    assert first == second
