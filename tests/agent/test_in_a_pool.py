"""The agent with a controller, in the simulator, for faults that no scenario step injects."""

from reberth.events.commands import Stop
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec
from reberth.services.simulator.world.simulation import World


def booted(**resources):
    world = World()
    world.boot(PoolSpec(hosts={"h1": HostSpec(memory=1024)}, resources=resources))
    assert world.settle()
    return world, world.site.hosts["h1"]


def alerts(world):
    return {alert.code for alert in world.status().alerts}


def test_an_unreadable_secret_raises_an_alert_and_a_stop_waits_for_it():
    world, host = booted(ip=ResourceSpec("ocf", agent="heartbeat:IPaddr2", host="h1"))
    before = alerts(world)
    host.unreadable_secrets.add("ip")
    world.wait(60)
    assert alerts(world) - before == {"secret-unreadable"}
    world.post(Stop(resource="ip"))
    world.wait(600)
    assert host.runs("ip")
    assert not list(world.recorder.state.resources["ip"].all_failures())
    host.unreadable_secrets.clear()
    world.wait(30)
    assert (host.runs("ip"), "secret-unreadable" in alerts(world)) == (False, False)


def test_a_host_with_nowhere_to_send_its_guest_still_goes_down():
    world, host = booted(db=ResourceSpec(memory=64, host="h1"))
    world.agents["h1"].shut_down()
    world.wait(10)
    assert host.runs("db")
    world.wait(10)
    assert not host.powered
