from random import Random

from msgspec.structs import replace

from reberth.services.planner.balance.rebalance import advise, rebalance
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.verify import verify
from reberth.services.planner.wishes import broken
from tests.planner.balance.loads import loaded, measured
from tests.planner.pools import ends, pool, rule, vm
from tests.planner.reserve.pools import guard_allows, random_pool

PAIR = {"a": vm(1, "h1"), "b": vm(1, "h1")}


def unmet(situation, cpus, demands):
    on = [[n for n, at in situation.homes.items() if at == host] for host in situation.hosts]
    return sum(max(0, sum(map(demands.get, names)) - cpus) for names in on)


def test_every_plan_keeps_the_rules_and_the_reserve_and_lessens_the_shortage():
    moved = 0
    for seed in range(600):
        before = random_pool(seed)
        demands = {name: Random(f"{seed}{name}").choice([0, 1, 3, 5]) for name in before.homes}
        before = loaded(before, 6, demands)
        steps = advise(before, (), ()).proposal.steps
        after = situation_after(before, steps)
        assert verify(before, steps) is None and guard_allows(before, after), seed
        assert not steps or unmet(after, 6, demands) < unmet(before, 6, demands), seed
        moved += bool(steps)
    assert moved > 50


def test_a_move_must_be_worth_its_copy():
    small, huge = (
        loaded(pool(2, PAIR), 8, {"a": 4.5, "b": 4}, h1={"memory": mib}, h2={"free": 2**20})
        for mib in (4096, 2**19)
    )
    assert len(advise(small, (), ()).advice) == 1
    assert advise(huge, (), ()).advice == ()


def test_the_advice_has_the_figures_that_it_rests_on():
    [move] = advise(loaded(pool(2, PAIR), 8, {"a": 6, "b": 3}), (), ["b"]).advice
    assert (move.resources, move.cause, move.demand) == (("a",), "cpu", 6)
    assert (move.at_source.demand, move.at_source.cpus, move.at_destination.demand) == (9, 8, 0)


def test_memory_pressure_moves_a_guest_only_if_memory_is_really_short():
    for free, moves in ((512, 1), (32768, 0)):
        situation = loaded(pool(2, PAIR), 8, {}, h1={"free": free, "stalls": 0.3})
        assert [each.cause for each in advise(situation, (), ()).advice] == ["memory"] * moves


def test_a_reading_from_before_an_arrival_is_not_used():
    situation = loaded(pool(2, PAIR | {"c": vm(1, "h2")}), 8, {"a": 6, "b": 6})
    assert advise(situation, (), ()).advice
    early = replace(situation, load=situation.load | {"h2": measured(8)})
    assert advise(early, (), ()).advice == ()


def test_contention_breaks_no_soft_rule_and_a_soft_rule_causes_none():
    near = {"near": rule("together", "a b", strict=False)}
    assert rebalance(loaded(pool(2, PAIR, near), 8, {"a": 6, "b": 6})).proposal.steps == ()
    parted = pool(2, PAIR | {"b": vm(1, "h2")}, near)
    assert broken(parted) and ends(advise(loaded(parted, 8, {"a": 4, "b": 3}), "ab", ()).proposal)
    assert advise(loaded(parted, 8, {"a": 6, "b": 6}), "ab", ()).advice == ()


def test_evening_declared_sizes_causes_no_contention():
    uneven = pool(2, {"a": vm(12, "h1"), "b": vm(12, "h1"), "c": vm(1, "h2")})
    assert ends(rebalance(loaded(uneven, 8, {"a": 4, "b": 3, "c": 1})).proposal)
    assert ends(rebalance(loaded(uneven, 8, {"a": 4, "b": 3, "c": 7})).proposal) == {}
