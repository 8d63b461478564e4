import random

import pytest
from msgspec.structs import replace

from benchmarks import _pools
from reberth.events.errors import BadInput
from reberth.events.spec import LeaseSpec, RuleSpec
from reberth.events.steps import Tolerance
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.offline import situation_of
from reberth.services.planner.reserve.bounds import bounds
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.margins import margins
from reberth.services.planner.reserve.tolerance import tolerance
from reberth.services.planner.situation import HostCondition
from tests.planner.reserve.pools import (
    pool,
    random_pool,
    survives,
    true_tolerance,
    with_preemptibles,
)

AMPLE = Effort(steps=1_000_000, solver=0.0)


@pytest.mark.parametrize(
    ("hosts", "large", "usual", "truth"),
    [(8, 32, [4] * 6, 7), (10, 64, [4] * 6, 8), (33, 96, [16] * 9, 14)],
)
def test_one_large_guest_does_not_make_every_guest_large(hosts, large, usual, truth):
    found = tolerance(pool(256, h0=[large], **{f"h{n}": usual for n in range(1, hosts)}))
    assert (found.at_least, found.at_most) == (truth, truth)


def test_it_matches_brute_force():
    answers = set()
    for seed in range(700):
        situation = random_pool(seed)
        truth, found = true_tolerance(situation), tolerance(situation)
        assert (found.at_least, found.at_most) == (truth, truth), seed
        if truth == len(situation.hosts) - 1:
            assert (found.witness, found.stranded) == (None, ()), seed
        else:
            assert len(found.witness) == truth + 1, seed
            assert not survives(situation, found.witness), seed
            assert found.stranded, seed
            assert {situation.homes[each.resource] for each in found.stranded} <= {*found.witness}
        answers.add(truth)
    assert answers == set(range(6))


def test_the_room_of_preemptible_resources_counts_as_brute_force_says():
    gained = 0
    for seed in range(500):
        situation = with_preemptibles(random_pool(seed), seed)
        truth, found = true_tolerance(situation), tolerance(situation)
        assert (found.at_least, found.at_most) == (truth, truth), seed
        unmarked = {n: replace(r, preemptible=False) for n, r in situation.spec.resources.items()}
        spec = replace(situation.spec, resources=unmarked)
        gained += truth > true_tolerance(replace(situation, spec=spec))
    assert gained > 15


def test_one_tenant_matches_brute_force():
    for seed in range(200):
        situation = random_pool(seed)
        if any(each.tenant for each in situation.spec.resources.values()):
            found = tolerance(situation, "acme")
            assert found.at_least == found.at_most == true_tolerance(situation, "acme"), seed


def test_symmetry_and_dominance_alone_match_brute_force(monkeypatch):
    monkeypatch.setattr("reberth.services.planner.reserve.bounds.margins", lambda *_: None)
    monkeypatch.setattr("reberth.services.planner.reserve.bounds.suspects", lambda _: ())
    for seed in range(1000, 1500):
        situation = random_pool(seed)
        assert bounds(FailureModel(situation), Budget(AMPLE)).at_least == true_tolerance(
            situation
        ), seed


def test_margins_alone_never_promise_too_much():
    tight = 0
    for seed in range(2000, 2500):
        situation = random_pool(seed)
        most, truth = len(situation.hosts) - 1, true_tolerance(situation)
        short = margins(FailureModel(situation), most, Budget(AMPLE))
        promised = min((margin.covers for margin in short), default=most)
        assert promised <= truth, seed
        tight += promised == truth > 0
    assert tight > 100


def test_a_spent_budget_widens_the_bounds_around_the_truth():
    apart = 0
    for seed in range(300):
        situation = random_pool(seed)
        found = tolerance(situation, effort=Effort(steps=50, solver=0.0))
        assert found.at_least <= true_tolerance(situation) <= found.at_most, seed
        apart += found.at_least < found.at_most
    assert apart > 10


def test_look_alike_hosts_are_exact_where_counting_is_not_enough():
    # 25 GiB is free on each host, and takes one 13 and one 12, or two 12s, but never two 13s.
    found = tolerance(pool(63, **{f"h{n:02}": [13, 13, 12] for n in range(60)}))
    assert (found.at_least, found.at_most) == (20, 20)


def test_a_large_pool_gets_close_bounds():
    found = tolerance(situation_of(_pools.pool(64, 2000), 0.0))
    assert 17 <= found.at_least <= found.at_most <= found.at_least + 1


def test_the_order_of_the_file_does_not_matter():
    for seed in range(50):
        situation = random_pool(seed)
        homes = list(situation.homes.items())
        random.Random(seed).shuffle(homes)
        assert tolerance(replace(situation, homes=dict(homes))) == tolerance(situation)


def test_a_resource_that_cannot_run_elsewhere_is_the_cause():
    pin = RuleSpec("location", ("gpu",), options={"hosts": ["h2"]})
    found = tolerance(pool(64, h1=[4], h2={"gpu": 1, "web": 4}, h3=[], rules={"pin": pin}))
    assert (found.at_most, found.witness) == (0, ("h2",))
    [stranded] = found.stranded
    assert (stranded.resource, stranded.code) == ("gpu", "rule")
    assert "pin" in stranded.reason


def test_a_lost_host_is_not_counted_on_and_what_it_held_needs_room():
    situation = pool(32, h1=[16], h2=[16], h3=[16], h4=[])
    assert tolerance(situation).at_least == 2
    lost = replace(situation, hosts=situation.hosts | {"h1": HostCondition(up=False)})
    assert tolerance(lost).at_least == 1
    assert tolerance(replace(lost, unprotected=frozenset({"h1-0"}))).at_least == 2


def test_a_split_group_restarts_beside_its_survivors():
    pair = RuleSpec("together", ("a", "b"))
    situation = pool(32, h1={"a": 8}, h2={"b": 8, "base": 20}, h3=[], rules={"pair": pair})
    assert tolerance(situation).at_most == 0
    assert tolerance(pool(32, h1={"a": 8}, h2={"b": 8}, h3=[], rules={"pair": pair})).at_least == 2


def test_a_tenant_is_judged_alone():
    lease = LeaseSpec(("acme",), ("h1", "h2"))
    own = (8, {"tenant": "acme/prod"})
    situation = pool(32, h1={"own": own}, h2=[], h3=[8], leases={"acme": lease})
    assert tolerance(situation).at_most == 0
    assert tolerance(situation, "acme").at_least == 1
    with pytest.raises(BadInput, match="did you mean acme"):
        tolerance(situation, "acne")


@pytest.mark.parametrize("hosts", [{}, {"h1": [4]}])
def test_one_host_or_none_tolerates_nothing(hosts):
    assert tolerance(pool(32, **hosts)) == Tolerance(0, 0, None)
