"""Stops for a recovery, against trying every set of stops with every order of moves."""

from collections import Counter
from itertools import combinations
from random import Random

from msgspec.structs import replace

from reberth.events.steps import Step
from reberth.services.planner.effort import FULL, QUICK
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.place import place, plan_failure
from reberth.services.planner.verify import verify
from tests.planner.oracle import TIERS, random_situation
from tests.planner.pools import pool, vm
from tests.planner.test_against_brute_force import SEEDS, movable


def rank(spec, name):
    return TIERS.index(spec.resources[name].ha), -spec.resources[name].priority


def marked(seed, after=False):
    law, before = random_situation(seed)
    random, resources = Random(seed), {}
    for name, each in before.spec.resources.items():
        keys = {} if after else {"after": ()}
        if random.random() < 0.5:
            keys |= {"preemptible": True, "ha": random.choice([each.ha, "best-effort"])}
        resources[name] = replace(each, **keys)
    law.spec = replace(before.spec, resources=resources)
    return law, replace(before, spec=law.spec)


def failures(seeds, **shape):
    for seed in seeds:
        law, before = marked(seed, **shape)
        for failed in sorted(set(before.homes.values())):
            homes = {name: host for name, host in before.homes.items() if host != failed}
            lost = [
                n for n in before.homes if n not in homes and law.spec.resources[n].ha != "none"
            ]
            yield seed, law, before, failed, replace(before, homes=homes), lost


def most_started(law, after, lost, stops, hosts):
    homes = {name: host for name, host in after.homes.items() if name not in stops}
    movers = lost + [name for name in movable(after, ()) if name in homes]
    return max(sum(n in outcome for n in lost) for outcome in law.reachable(homes, movers, hosts))


def test_every_plan_is_lawful_and_each_stop_has_a_right_and_a_use():
    stopped = 0
    for seed, law, before, failed, after, lost in failures(range(2 * SEEDS), after=True):
        hosts = [host for host in before.hosts if host != failed]
        for effort in (QUICK, FULL):
            steps = plan_failure(before, [failed], effort).steps
            outcome = law.run(after.homes, steps, hosts, Random(seed))
            assert outcome == situation_after(after, steps).homes, seed
            assert verify(after, steps) is None, seed
            for number, step in enumerate(steps):
                if step.op == "stop":
                    assert law.spec.resources[step.resource].preemptible, seed
                    assert step.room_for in lost and step.room_for in outcome, seed
                    assert rank(law.spec, step.room_for) < rank(law.spec, step.resource), seed
                    assert any(number in later.after for later in steps), seed
                    stopped += 1
    assert stopped > SEEDS / 10


def test_it_starts_the_most_and_stops_the_fewest_of_the_most_important():
    compared = 0
    for seed, law, before, failed, after, lost in failures(range(4 * SEEDS)):
        spec, hosts = law.spec, [host for host in before.hosts if host != failed]
        if len({rank(spec, name) for name in lost}) != 1:
            continue
        candidates = [
            name
            for name in after.homes
            if spec.resources[name].preemptible and name not in after.pinned
            if rank(spec, name) > rank(spec, lost[0])
        ]
        ranks = sorted({rank(spec, name) for name in candidates})

        def harm(stops, spec=spec, ranks=ranks):
            counts = Counter(rank(spec, name) for name in stops)
            return [counts[each] for each in ranks]

        sets = [s for size in range(len(candidates) + 1) for s in combinations(candidates, size)]
        best = min((-most_started(law, after, lost, s, hosts), harm(s)) for s in sets)
        proposal = plan_failure(before, [failed], FULL)
        stops = [step.resource for step in proposal.steps if step.op == "stop"]
        assert proposal.proven, seed
        assert (len(proposal.unplaced) - len(lost), harm(stops)) == best, (seed, failed)
        compared += bool(stops)
    assert compared > SEEDS / 10


def crowded(**more):
    spare = {f"spare{n}": vm(2, "h1", ha="none", preemptible=True) for n in range(12)}
    return pool(1, {**spare, "kept": vm(8, "h1", ha="none"), "db": vm(7), **more})


def test_among_many_candidates_it_stops_only_as_many_as_it_needs():
    steps = place(crowded(), ["db"], FULL, recovering={"db"}).steps
    assert [step.op for step in steps] == ["stop"] * 4 + ["start"]
    assert steps[-1].after == (0, 1, 2, 3)


def test_a_plain_start_may_use_what_is_left_but_is_not_the_reason():
    resources = {"spare": vm(30, "h1", ha="none", preemptible=True), "db": vm(7)}
    before = pool(1, {**resources, "new": vm(4, priority=1)})
    stop, *starts = place(before, ["db", "new"], FULL, recovering={"db"}).steps
    assert (stop.room_for, len(starts)) == ("db", 2)


def test_nothing_is_stopped_for_a_plain_start():
    assert place(crowded(), ["db"], FULL).steps == ()


def test_the_verifier_refuses_the_stop_of_what_is_not_marked():
    steps = [Step("stop", "kept", "h1", room_for="db"), Step("start", "db", None, "h1", (0,))]
    assert verify(crowded(), steps).code == "not-preemptible"
