"""Random histories, judged from the log alone: nobody is ever sent where a lease forbids."""

import random
from collections import Counter
from pathlib import Path

import pytest

from reberth.events import facts
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec, Settings
from reberth.services.cli import parsing
from reberth.services.simulator.scenarios import play, script

HOSTS = ["h1", "h2", "h3", "h4", "h5"]
TENANTS = ["acme/prod", "acme/test", "acme2", "beta", None]
GUESTS = [f"vm{number}" for number in range(8)]
COMMANDS = script.Commands(parsing.commands_of, parsing.COMMAND_NAMES)


def random_pool(rng):
    fence = (FenceLevel((Device("fence_ipmilan"),)),)
    resources = {
        name: ResourceSpec(
            memory=1024 * rng.choice([2, 4, 8, 12]),
            tenant=rng.choice(TENANTS),
            ha=rng.choice(["restart", "restart", "best-effort"]),
        )
        for name in GUESTS
    }
    hosts = dict.fromkeys(HOSTS, HostSpec(memory=32 * 1024, fence=fence))
    return PoolSpec(Settings(tolerate=rng.choice([0, 0, 1])), hosts, resources)


def random_step(rng):
    host, guest, lease = rng.choice(HOSTS), rng.choice(GUESTS), rng.choice(["acme", "beta"])
    terms = " ".join(
        rng.choice(options)
        for options in (
            [f"--hosts {host}", "--count 1", "--count 2"],
            ["", "--no-confine"],
            ["", "", "--start +20s"],
            ["", "", "--end +90s"],
        )
    )
    step = rng.choice(
        [
            *[f"lease add {lease} --tenants {lease} {terms} --force"] * 3,
            f"lease release {lease}",
            *(f"{verb} {host}" for verb in ("power-off", "power-on", "reboot", "undrain")),
            f"drain {host} --partial",
            *(f"{verb} {guest}" for verb in ("crash", "stop", "start", "restart", "migrate")),
            f"migrate {guest} {host} --force",
            f"fail {guest} migrate",
            "rebalance",
            "restart-controller",
            "wait 30s",
        ]
    )
    return step + rng.choice(["", " &"])


def judge(events, tenants):
    """Counts the orders given under a lease, and fails at the first that breaks it."""
    specs, active, judged = {}, {}, 0
    for event in events:
        match event:
            case facts.PoolChanged():
                specs |= event.leases
            case facts.LeaseStarted():
                active[event.lease] = event.hosts
            case facts.LeaseReserved() if event.lease in active:
                active[event.lease] = event.hosts
            case facts.LeaseEnded():
                active.pop(event.lease, None)
            case facts.Ordered(op="start" | "migrate"):
                host = event.peer if event.op == "migrate" else event.host
                for name, hosts in active.items():
                    owned = (tenants[event.resource] or "").split("/")[0] == name
                    assert owned or host not in hosts, f"an outsider intrudes: {event}"
                    assert not (owned and specs[name].confine) or host in hosts, f"astray: {event}"
                    judged += 1
    return judged


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_no_order_ever_breaks_a_lease(first):
    seen = Counter()
    for seed in range(first, first + 10):
        rng = random.Random(seed)
        pool, lines = random_pool(rng), [*(random_step(rng) for _ in range(25)), "wait 10s"]
        steps = script.read_steps(lines, pool, COMMANDS, Path())
        played = list(play.play(script.Script(pool, steps)))
        faults = [e for e in played if e.failure or e.restless or e.refused == "internal-error"]
        assert not faults, (seed, faults[0].step, faults[0].failure, faults[0].outcome)
        events = [line.what for each in played for line in each.lines]
        assert not [e for e in events if getattr(e, "code", "") == "internal-error"], seed
        seen["orders"] += judge(events, {n: each.tenant for n, each in pool.resources.items()})
        seen["leases"] += sum(isinstance(each, facts.LeaseStarted) for each in events)
    assert seen["orders"] > 30
    assert seen["leases"] > 10
