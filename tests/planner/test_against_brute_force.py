"""Seeded small pools, on which the planner must do exactly as well as trying everything."""

import os
from itertools import combinations
from random import Random

import pytest
from msgspec.structs import replace

from reberth.services.planner import moves
from reberth.services.planner.check import check
from reberth.services.planner.effort import FULL, QUICK, Budget, Effort
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.packing import PackingProblem, Rivals, solve
from reberth.services.planner.packing.backtrack import backtrack
from reberth.services.planner.packing.local import local_search
from reberth.services.planner.place import place, plan_failure
from reberth.services.planner.verify import verify
from tests.planner import pools
from tests.planner.oracle import Law, lease_allows, leases_of, random_situation, random_spec

SEEDS = int(os.environ.get("REBERTH_TEST_SEEDS", "250"))
BATCHES = [range(first, SEEDS, 2) for first in range(2)]


@pytest.mark.parametrize("seeds", BATCHES)
def test_check_finds_exactly_the_minimal_conflicts(seeds):
    found = 0
    for seed in seeds:
        spec = random_spec(seed, rules=9)
        verdict = check(spec, leases_of(spec))
        assert verdict.proven
        for conflict in verdict.conflicts:
            assert not Law(spec, conflict.rules).can_hold(), seed
            for rule in conflict.rules:
                assert Law(spec, set(conflict.rules) - {rule}).can_hold(), seed
        listed = {rule for conflict in verdict.conflicts for rule in conflict.rules}
        assert Law(spec, spec.rules.keys() - listed).can_hold(), seed
        assert listed == {r for r, state in verdict.rules.items() if state == "contradictory"}
        found += bool(listed)
    assert len(seeds) / 10 < found < len(seeds)


def colourable(edges, hosts, placed=()):
    if any(placed[a] == placed[b] for a, b in edges if b == len(placed) - 1):
        return False
    return len(placed) == 9 or any(colourable(edges, hosts, (*placed, h)) for h in range(hosts))


def test_check_is_exact_on_webs_of_apart_rules():
    for seed in range(SEEDS // 5):
        hosts = 2 + seed % 2
        edges = Random(seed).sample(list(combinations(range(9), 2)), 9 * (hosts - 1))
        rules = {f"{a} {b}": pools.rule("apart", f"{a} {b}") for a, b in edges}
        verdict = check(pools.spec(hosts, "0 1 2 3 4 5 6 7 8", rules), {})
        standing = dict(zip(rules, edges, strict=True))
        for conflict in verdict.conflicts:
            own = [tuple(map(int, name.split())) for name in conflict.rules]
            assert not colourable(own, hosts), seed
            assert all(colourable(set(own) - {edge}, hosts) for edge in own), seed
            standing = {name: edge for name, edge in standing.items() if edge not in own}
        assert verdict.proven and colourable(standing.values(), hosts), seed


def movable(situation, goals):
    """Goals move in whatever way they declare; others only live, and only to make room."""
    spec = situation.spec
    return [
        name
        for name in situation.homes
        if name not in situation.pinned
        and (
            spec.resources[name].mobility != "never"
            if name in goals
            else spec.resources[name].mobility == "live" and spec.settings.make_room
        )
    ]


def compare(seed, law, situation, planner, movers, open_hosts, left):
    """FULL is the best there is. QUICK is valid, and the best whenever it says so."""
    homes = situation.homes
    outcomes = law.reachable(homes, movers, open_hosts)
    best = min(law.cost(homes, outcome, left(outcome)) for outcome in outcomes)
    for effort in (QUICK, FULL):
        proposal = planner(effort)
        outcome = law.run(homes, proposal.steps, open_hosts, Random(seed))
        assert outcome == situation_after(situation, proposal.steps).homes
        assert all(law.whole(outcome, step.resource) for step in proposal.steps), seed
        assert {step.resource for step in proposal.steps} <= set(movers), seed
        assert verify(situation, proposal.steps) is None, seed
        assert {each.resource for each in proposal.unplaced} == set(left(outcome)), seed
        assert proposal.proven or effort is QUICK, seed
        assert not proposal.proven or law.cost(homes, outcome, left(outcome)) == best, seed


def check_failure(seed, **shape):
    law, before = random_situation(seed, **shape)
    failed = Random(seed).choice(sorted(before.homes.values()))
    resources = before.spec.resources
    lost = [n for n, host in before.homes.items() if host == failed and resources[n].ha != "none"]
    after = replace(before, homes={n: h for n, h in before.homes.items() if h != failed})
    compare(
        seed,
        law,
        after,
        lambda effort: plan_failure(before, [failed], effort),
        lost + movable(after, ()),
        [host for host in before.hosts if host != failed],
        lambda outcome: [name for name in lost if name not in outcome],
    )


def check_start(seed, **shape):
    law, running = random_situation(seed, **shape)
    situation = replace(running, homes=dict(list(running.homes.items())[: 2 + seed % 3]))
    wanted = [name for name in situation.spec.resources if name not in situation.homes]
    compare(
        seed,
        law,
        situation,
        lambda effort: place(situation, wanted, effort),
        wanted + movable(situation, ()),
        list(situation.hosts),
        lambda outcome: [name for name in wanted if name not in outcome],
    )


def check_drain(seed, **shape):
    law, situation = random_situation(seed, **shape)
    drained = set(Random(seed).choices(sorted(situation.homes.values()), k=1 + (seed % 4 == 0)))
    leavers = [name for name, host in situation.homes.items() if host in drained]
    compare(
        seed,
        law,
        situation,
        lambda effort: moves.drain(situation, drained, effort),
        movable(situation, leavers),
        [host for host in situation.hosts if host not in drained],
        lambda outcome: [name for name in leavers if outcome[name] in drained],
    )


def check_repair(seed, **shape):
    law, situation = random_situation(seed, lawful=False, **shape)
    homes = situation.homes
    at_fault = {name for name in homes if not law.in_line(homes, name)}
    broken = [name for name in homes if law.group[name] & at_fault]
    compare(
        seed,
        law,
        situation,
        lambda effort: moves.repair(situation, effort),
        movable(situation, broken),
        list(situation.hosts),
        lambda outcome: [name for name in broken if not law.in_line(outcome, name)],
    )


@pytest.mark.parametrize("seeds", BATCHES)
@pytest.mark.parametrize("case", [check_failure, check_start, check_drain, check_repair])
def test_nothing_is_left_that_could_be_placed_and_no_migration_is_needless(case, seeds):
    for seed in seeds:
        case(seed)


@pytest.mark.parametrize("case", [check_failure, check_start, check_drain, check_repair])
def test_the_same_holds_when_members_of_groups_are_stopped(case):
    tried = 0
    for seed in range(SEEDS):
        law, situation = random_situation(seed, rules=6, stopped=0.35)
        running = situation.homes.keys()
        if any(law.group[name] - running for name in running):
            case(seed, rules=6, stopped=0.35)
            tried += 1
    assert tried > SEEDS / 10


def test_no_path_crosses_a_lease_in_either_direction():
    crossings = 0
    for seed in range(SEEDS // 2):
        random = Random(seed)
        _, situation = random_situation(seed, lawful=seed % 2, leased=1.0)
        spec = situation.spec
        for _ in range(6):
            host, name = random.choice(list(spec.hosts)), random.choice(list(spec.resources))
            planner, *arguments = random.choice(
                [
                    (place, list(spec.resources)),
                    (moves.drain, [host]),
                    (moves.migrate, name, host),
                    (moves.migrate, name, None),
                    (moves.repair,),
                    (moves.go_home, {name: host}),
                ]
            )
            proposal = planner(situation, *arguments, FULL)
            for step in [*proposal.steps, *plan_failure(situation, [host], FULL).steps]:
                assert step.to is None or lease_allows(spec, step.resource, step.to), seed
            assert verify(situation, proposal.steps) is None, seed
            crossings += any(each.code == "lease" for each in proposal.unplaced)
            situation = situation_after(situation, proposal.steps)
    assert crossings > SEEDS / 10


def random_problem(seed):
    random = Random(seed)
    hosts, items = random.randint(2, 4), random.randint(3, 7)
    racks = (0b0011, 0b0011, 0b1100, 0b1100) if seed % 3 == 0 else (1, 2, 4, 8)
    return PackingProblem(
        [(random.randint(1, 4), random.randint(0, 2)) for _ in range(items)],
        [random.choice([(1 << hosts) - 1, random.randrange(1, 1 << hosts)]) for _ in range(items)],
        [(random.choice([5, 5, 7]), 3) for _ in range(hosts)] + [(0, 0)] * (4 - hosts),
        [Rivals(random.sample(range(items), 2), racks) for _ in range(random.randint(0, 3))],
    )


def solves(problem, hosts):
    """Whether these hosts for the first few items break nothing."""
    placed = list(zip(problem.needs, problem.options, hosts, strict=False))
    for rivals in problem.apart:
        domains = [rivals.domains[hosts[item]] for item in rivals.items if item < len(hosts)]
        if len(set(domains)) < len(domains):
            return False
    return all(options >> host & 1 for _, options, host in placed) and all(
        sum(need[d] for need, _, at in placed if at == host) <= problem.room[host][d]
        for host in set(hosts)
        for d in (0, 1)
    )


def solvable(problem, hosts=()):
    return solves(problem, hosts) and (
        len(hosts) == len(problem.needs) or any(solvable(problem, (*hosts, h)) for h in range(4))
    )


def test_each_way_of_packing_agrees_with_trying_everything():
    for seed in range(SEEDS):
        problem = random_problem(seed)
        truth = solvable(problem)
        answers = [
            solve(problem, Budget(FULL)),
            solve(problem, Budget(Effort(steps=0, solver=1.0))),
            backtrack(problem, Budget(FULL)),
            *([local_search(problem, Budget(FULL))] if truth else []),
        ]
        for way, packing in enumerate(answers):
            assert packing.fits == truth, (seed, way)
            assert not truth or solves(problem, packing.hosts), (seed, way)
