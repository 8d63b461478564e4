"""Pools with no slack, in which the lost resources do fit."""

import pytest

from benchmarks import _pools
from reberth.events.commands import ConfirmOff
from reberth.services.controller.scheduling import recovery
from reberth.services.planner.effort import FULL, Effort
from reberth.services.planner.offline import situation_of
from reberth.services.planner.place import plan_failure
from reberth.services.simulator.world.simulation import World, muted
from tests.planner.pools import spec, vm


@pytest.mark.parametrize(("survivors", "slack"), [(120, 0.0), (60, 0.02)])
def test_a_large_tight_pool_is_recovered_whole(survivors, slack):
    pool = _pools.tight_pool(0, survivors, slack)
    assert plan_failure(situation_of(pool, 0), [_pools.last_host(pool)], FULL).unplaced == ()


@pytest.mark.parametrize(("lucky", "patience"), [(1, 30), (5, 3 * 1800 + 200)])
def test_the_search_goes_on_for_what_the_first_left_out(monkeypatch, lucky, patience):
    """Only a migration makes room, and only the `lucky` search is long enough to look for one."""
    monkeypatch.setattr(recovery, "FULL", Effort(0, 0.0))
    monkeypatch.setattr(
        Effort, "times", lambda *_, seed: FULL if seed == lucky else Effort(0, 0.0, seed)
    )
    resources = {"db": vm(24, "h1"), "web": vm(12, "h2"), "mail": vm(12, "h3"), "dns": vm(1, "h1")}
    world = World()
    with muted():
        world.boot(spec(3, resources))
        world.settle()
        world.site.hosts["h1"].power_off()
        world.settle()
        world.post(ConfirmOff(host="h1"))
        world.clock.run(6)
        assert world.site.running("dns") and not world.site.running("db")
        assert world.run_until(lambda: world.site.running("db"), patience)
