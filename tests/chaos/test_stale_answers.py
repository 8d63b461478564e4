"""Slow thinking is answered about a pool that may have changed since."""

from msgspec.structs import replace

from reberth.events.commands import ConfirmOff, Cordon, Undrain
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec
from reberth.services.controller import placement
from reberth.services.simulator.clock import Weather
from reberth.services.simulator.world import World


class Ponderous(Weather):
    thought = 0.001

    def takes(self, activity):
        return self.thought if activity == "think" else super().takes(activity)


def test_room_that_appears_while_the_solver_runs_is_used(monkeypatch):
    place = placement.place
    monkeypatch.setattr(placement, "place", lambda *args: replace(place(*args), proven=False))
    world = World(Ponderous())
    resources = {"db": ResourceSpec(memory=8, host="h1")}
    world.boot(PoolSpec(hosts={"h1": HostSpec(8), "h2": HostSpec(8)}, resources=resources))
    world.settle()
    world.post(Cordon(host="h2"))
    world.settle()
    world.site.hosts["h1"].power_off()
    world.settle()
    world.weather.thought = 10
    world.post(ConfirmOff(host="h1"))
    assert world.run_until(lambda: world.witness.state.hosts["h1"].state == "fenced", 60)
    world.clock.run(2)
    world.weather.thought = 0.001
    world.post(Undrain(host="h2"))
    world.settle()
    assert world.site.hosts["h2"].runs("db")
