"""A plan that the verifier refuses leaves a VM stopped, so the two must agree in any weather."""

from random import Random

from msgspec.structs import replace

from reberth.events.spec import HostSpec, LeaseSpec, ResourceSpec
from reberth.services.planner import moves
from reberth.services.planner.check import canonical
from reberth.services.planner.effort import QUICK, Effort
from reberth.services.planner.explain import explain
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.place import place
from reberth.services.planner.situation import HostCondition, PlannerInput
from reberth.services.planner.verify import recheck, verify
from tests.planner.oracle import TIERS, leases_of, random_rules
from tests.planner.pools import spec
from tests.planner.test_against_brute_force import SEEDS

MODEST = Effort(steps=5_000, solver=0.01)

CONDITIONS = [
    *[HostCondition()] * 8,
    HostCondition(up=False),
    HostCondition(closed="is cordoned"),
    HostCondition(maintenance=True),
    HostCondition(unmanaged_memory=5),
    HostCondition(drivers=frozenset({"ocf"})),
]


def messy(random):
    """Overfull hosts, broken and contradictory rules, bans, lost hosts and moves in flight."""
    hosts = [f"h{number}" for number in range(random.randint(2, 7))]
    names = [f"vm{number}" for number in range(random.randint(3, 3 * len(hosts)))]
    resources = {
        name: ResourceSpec(
            driver=random.choice(["libvirt"] * 6 + ["ocf"]),
            memory=random.randint(0, 9),
            cpus=random.randint(0, 3),
            needs={"gpus": 1} if random.random() < 0.05 else {},
            ha=random.choice(TIERS),
            priority=random.randint(0, 1),
            after=tuple(random.sample(names[:n], n and random.random() < 0.15)),
            failback=random.random() < 0.3,
            tenant=random.choice([None, None, "acme"]),
            reservation=random.choice([None] * 20 + ["gold/1"]),
            migrate=random.choice([None] * 6 + ["restart"]),
        )
        for n, name in enumerate(names)
    }
    pool = spec(
        {
            host: HostSpec(
                random.choice([None, 12, 16, 16, 20]),
                8,
                {"gpus": random.randint(0, 1)},
                {"rack": random.choice("abc")},
            )
            for host in hosts
        },
        resources,
        random_rules(random, hosts, names, random.randint(0, len(hosts))),
        {"gold": LeaseSpec(("acme",), ("h0",), confine=False)} if random.random() < 0.3 else {},
        tolerate=random.randint(0, 2),
    )

    def some(share, value):
        return {name: value() for name in names if random.random() < share}

    return PlannerInput(
        pool,
        {host: random.choice(CONDITIONS) for host in hosts},
        homes=some(0.75, lambda: random.choice(hosts)),
        arrivals=some(0.1, lambda: random.choice(hosts)),
        pinned=some(0.05, lambda: "is blocked"),
        barred=some(0.1, lambda: {random.choice(hosts): "banned"}),
        leases=leases_of(pool),
    )


def proposals(random, situation):
    names, hosts = list(situation.spec.resources), list(situation.hosts)
    for effort in (QUICK, MODEST):
        yield place(situation, names, effort)
        yield moves.drain(situation, random.sample(hosts, 1), effort, random.random() < 0.3)
        yield moves.repair(situation, effort)
        yield moves.migrate(situation, random.choice(names), random.choice([None, *hosts]), effort)
        yield moves.go_home(situation, {name: random.choice(hosts) for name in names[:3]}, effort)


def assert_every_step_passes_its_recheck(situation, steps, seed):
    done = set()
    while waiting := [number for number in range(len(steps)) if number not in done]:
        ready = [number for number in waiting if done.issuperset(steps[number].after)]
        now = situation_after(situation, [steps[number] for number in sorted(done)])
        now.arrivals.update({steps[n].resource: steps[n].to for n in waiting if steps[n].to})
        assert recheck(now, [steps[number] for number in ready]) == {}, seed
        done.add(ready[-1])


def test_every_plan_passes_the_verifier_and_every_host_has_a_reason():
    steps = 0
    for seed in range(SEEDS // 2):
        random = Random(seed)
        situation = messy(random)
        for proposal in proposals(random, situation):
            assert verify(situation, proposal.steps) is None, seed
            assert_every_step_passes_its_recheck(situation, proposal.steps, seed)
            steps += len(proposal.steps)
        for name in situation.spec.resources:
            assert all(explain(situation, name).values()), seed
        assert all(canonical(situation.spec, situation.leases)), seed
    assert steps > SEEDS


def test_repair_comes_to_rest():
    for seed in range(SEEDS):
        situation = replace(messy(Random(seed)), arrivals={})
        for _ in range(6):
            steps = moves.repair(situation, MODEST).steps
            situation = situation_after(situation, steps)
        assert not steps, seed
