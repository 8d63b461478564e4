import random
from collections import Counter

from msgspec.structs import replace

from reberth.services.planner.effort import Effort
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve.guard import BREAKS, UNPROVEN, Guard, guard
from reberth.services.planner.verify import verify
from tests.planner.reserve.pools import (
    group_of,
    guard_allows,
    placements,
    pool,
    random_pool,
    with_preemptibles,
    with_settings,
)

NONE = {"ha": "none"}


def without(situation, names):
    return replace(situation, homes={n: h for n, h in situation.homes.items() if n not in names})


def some_pool(seed, *shape):
    situation = random_pool(seed, *shape)
    return situation if seed % 3 else with_preemptibles(situation, seed)


def changes(seed):
    """A start, a migration and a cordon, each as the pool before and after it."""
    rng, situation = random.Random(seed), some_pool(seed)
    host = rng.choice(list(situation.hosts))
    cordoned = replace(situation.hosts[host], closed="is cordoned")
    yield situation, replace(situation, hosts=situation.hosts | {host: cordoned})
    if situation.homes:
        group = group_of(situation.spec, rng.choice(list(situation.homes)))
        yield without(situation, group), situation
        yield from ((situation, after) for after in placements(situation, group, [host]))


def test_it_matches_brute_force():
    verdicts = Counter()
    for seed in range(450):
        for before, after in changes(seed):
            refusal = guard(before, after)
            assert (refusal and refusal.code) == (None if guard_allows(before, after) else BREAKS)
            verdicts[refusal is None] += 1
    assert min(verdicts[True], verdicts[False]) > 100


def test_a_spent_budget_is_never_taken_for_an_answer():
    verdicts = Counter()
    for seed in range(200):
        for before, after in changes(seed):
            refusal = Guard(before, Effort(steps=0, solver=0.0)).refusal(after)
            code = refusal and refusal.code
            assert code in (UNPROVEN, None if guard_allows(before, after) else BREAKS), seed
            verdicts[code] += 1
    assert verdicts.keys() == {None, BREAKS, UNPROVEN}


def test_it_is_silent_at_tolerate_0_and_with_allow_overcommit():
    after = pool(32, h1={"db": 24}, h2={"extra": 16}, tolerate=1)
    before = without(after, ["extra"])
    assert "if h1 failed, db could not restart" in guard(before, after).message
    assert guard(before, with_settings(after, tolerate=0)) is None
    assert guard(before, with_settings(after, allow_overcommit=True)) is None


def test_room_is_not_spent_again_at_either_end_of_a_move():
    # h1's guest needs h2 or h3 empty. A move between them may arrive, or may fail.
    still = pool(32, h1={"db": 30}, h2={"moving": (8, NONE), "new": (8, NONE)}, h3=[], tolerate=1)
    still = without(still, ["new"])
    moving = replace(still, arrivals={"moving": "h3"})
    assert guarded.start(still, ["new"]).refused is None
    for host in ("h2", "h3"):
        assert guard(moving, replace(moving, homes=moving.homes | {"new": host})).code == BREAKS


def test_a_start_or_a_migration_is_refused_only_when_no_destination_passes():
    refusals = Counter()
    for seed in range(400):
        situation = with_settings(some_pool(seed, 5, 7), make_room=False)
        if not situation.homes:
            continue
        name = random.Random(seed).choice(list(situation.homes))
        group, stopped = group_of(situation.spec, name), without(situation, [name])
        others = [host for host in situation.hosts if host != situation.homes[name]]
        for before, proposal, afters in (
            (stopped, guarded.start(stopped, [name]), placements(stopped, [name], situation.hosts)),
            (situation, guarded.migrate(situation, name), placements(situation, group, others)),
        ):
            done = not proposal.refused and not proposal.unplaced
            assert done == any(guard_allows(before, after) for after in afters), seed
            if done:
                assert verify(before, proposal.steps) is None
                assert guard_allows(before, situation_after(before, proposal.steps))
            refusals[proposal.refused and proposal.refused.code] += 1
    assert refusals[BREAKS] > 30


def test_a_drain_is_refused_only_when_no_destinations_pass():
    outcomes = Counter()
    for seed in range(500):
        situation = with_settings(some_pool(seed, 5, 7), make_room=False)
        host, *others = random.Random(seed).sample(list(situation.hosts), len(situation.hosts))
        closed = guarded.out_of_service(situation, [host])
        leavers = [name for name, home in situation.homes.items() if home == host]
        proposal = guarded.drain(situation, [host])
        done = not proposal.refused and not proposal.unplaced
        afters = placements(closed, leavers, others)
        assert done == any(guard_allows(situation, after) for after in afters), seed
        assert verify(closed, proposal.steps) is None, seed
        if not proposal.refused:
            assert guard_allows(situation, situation_after(closed, proposal.steps)), seed
        outcomes[done] += 1
    assert min(outcomes.values()) > 100


def test_a_drain_names_the_guest_that_would_break_the_reserve():
    guests = {"web": 4, "batch": (4, {"ha": "best-effort"}), "scratch": (20, NONE)}
    situation = pool(32, h1=guests, h2={"db": 16}, h3=[], tolerate=1)
    proposal = guarded.drain(situation, ["h1"])
    assert {step.resource for step in proposal.steps} == {"web", "batch"}
    assert [(each.resource, each.code) for each in proposal.unplaced] == [("scratch", BREAKS)]
    assert proposal.refused is None
    assert len(guarded.drain(situation, ["h1"], force=True).steps) == 3
    assert len(guarded.drain(with_settings(situation, tolerate=0), ["h1"]).steps) == 3
