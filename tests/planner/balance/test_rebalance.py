from itertools import combinations

from reberth.events.spec import RuleSpec
from reberth.services.planner.balance import rebalance as balancing
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.verify import verify
from tests.planner.reserve.pools import group_of, placements, pool, random_pool, true_tolerance


def rebalance(situation):
    return balancing.rebalance(situation).proposal


def moves(situation):
    return {step.resource: step.to for step in rebalance(situation).steps}


def test_it_is_valid_keeps_the_reserve_and_restores_what_one_move_can():
    restored = 0
    for seed in range(150):
        situation = random_pool(seed, 4, 7)
        steps = rebalance(situation).steps
        assert verify(situation, steps) is None, seed
        goal = situation.spec.settings.tolerate
        groups = [group_of(situation.spec, name) for name in situation.homes]
        nearby = (
            after for each in groups for after in placements(situation, each, situation.hosts)
        )
        was = min(goal, true_tolerance(situation))
        best = max((min(goal, true_tolerance(after)) for after in nearby), default=was)
        assert true_tolerance(situation_after(situation, steps)) >= max(was, best), seed
        restored += best > was
    assert restored > 3


def test_a_gap_is_gathered_with_the_fewest_moves():
    situation = pool(32, h1={"db": 30}, h2=[5, 5], h3=[5, 5, 5], tolerate=1)
    assert moves(situation) == {"h2-0": "h3", "h2-1": "h3"}


def test_nothing_moves_for_a_reserve_that_cannot_be_had():
    assert moves(pool(32, h1=[20], h2=[20], h3=[20], tolerate=1)) == {}


def test_an_even_pool_is_left_alone():
    assert moves(pool(64, h1=[8, 4], h2=[8], h3=[8, 2])) == {}


def test_load_is_evened_by_share_of_each_host():
    assert list(moves(pool({"h1": 32, "h2": 96}, h1=[8, 8, 8, 8], h2=[])).values()) == ["h2"] * 3


def test_a_soft_rule_outranks_even_load():
    spread = RuleSpec("apart", ("a", "b", "c"), strict=False)
    situation = pool(64, h1={"a": 1, "b": 1, "c": 1}, h2=[16], h3=[16], rules={"spread": spread})
    homes = situation_after(situation, rebalance(situation).steps).homes
    assert all(homes[one] != homes[other] for one, other in combinations("abc", 2))


def test_what_cannot_move_live_stays():
    fixed = (8, {"migrate": "restart"})
    assert moves(pool(32, h1={"a": fixed, "b": fixed}, h2=[])) == {}
