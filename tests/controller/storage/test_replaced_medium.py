"""A medium that changes under a running host must not feed its watchdog where nobody reads."""

import pytest

from reberth.events.spec import FenceLevel, HostSpec, PoolSpec, ResourceSpec, StorageSpec
from reberth.services.simulator.world.simulation import World, muted


@pytest.fixture
def world(request):
    host = HostSpec(memory=8192, fence=(FenceLevel(watchdog="/dev/watchdog"),))
    hosts = {f"h{n + 1}": host for n in range(getattr(request, "param", 3))}
    resources = {"db": ResourceSpec(memory=1024, host="h1")}
    with muted():
        made = World()
        made.boot(PoolSpec(hosts=hosts, resources=resources, storage={"san": StorageSpec("/s")}))
        made.wait(60)
        yield made


def older_copy(world):
    copy = {name: dict(sectors) for name, sectors in world.site.media.items()}
    world.wait(5)
    return copy


def alerts(world):
    return {(alert.code, alert.subject) for alert in world.status().alerts}


def isolate_h1(world):
    """The simulator raises on a double run."""
    h1 = world.site.hosts["h1"]
    h1.sends = h1.receives = False
    world.wait(180)
    return [action.op for action in world.recorder.actions if action.op in ("pause", "start")]


@pytest.mark.parametrize("unheard_after", [0, 10, 60])
def test_one_host_is_given_a_copy(world, unheard_after):
    world.site.hosts["h1"].clones = older_copy(world)
    world.wait(unheard_after)
    assert (("slot-unusable", "h1") in alerts(world)) == (unheard_after == 60)
    assert isolate_h1(world) == ["pause", "start"]


def test_a_host_that_is_cut_off_before_it_hears_that_its_slot_is_void_cannot_be_proven_off(world):
    world.site.hosts["h1"].clones = older_copy(world)
    world.run_until(lambda: not world.recorder.state.hosts["h1"].echoed, 10)
    assert isolate_h1(world) == ["pause"]
    assert alerts(world) == {("watchdog-waits", "h1")}


@pytest.mark.parametrize("world", [2], indirect=True)
def test_one_of_two_hosts_finds_the_bare_directory_beneath_its_mount(world):
    h1 = world.site.hosts["h1"]
    h1.clones = {}
    world.wait(60)
    assert {("slot-unusable", "h1"), ("storage-lost", "h1")} <= alerts(world)
    assert not any(h1.clones.values())
    assert world.status().resources["db"].host == "h2"
    assert isolate_h1(world) == ["start"]


@pytest.mark.parametrize("restored", [True, False], ids=["restored", "deleted"])
def test_a_medium_that_is_replaced_for_all_is_taken_up_again(world, restored):
    copy = older_copy(world)
    world.site.media.clear()
    world.site.media.update(copy if restored else {})
    world.wait(60)
    assert not alerts(world)
    assert isolate_h1(world) == []
    assert world.status().hosts["h1"].state == "isolated"
