"""What storms have found that no scenario step can bring about."""

from msgspec.structs import replace

from reberth.events import chain
from reberth.events.commands import Apply, ConfirmOff, Cordon, Remove, Start, Stop, Undrain
from reberth.events.orders import Order
from reberth.events.reports import Update
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec, StorageSpec
from reberth.services.controller.runtime.store import Batch
from reberth.services.controller.scheduling import drain, recovery
from reberth.services.simulator.chaos.checker import Checker
from reberth.services.simulator.world.clock import FaultTiming
from reberth.services.simulator.world.simulation import World


class Ponderous(FaultTiming):
    thought = 0.001

    def takes(self, activity):
        return self.thought if activity == "think" else super().takes(activity)


def test_room_that_appears_while_the_solver_runs_is_used(monkeypatch):
    place = recovery.place
    monkeypatch.setattr(recovery, "place", lambda *args: replace(place(*args), proven=False))
    world = World(Ponderous())
    resources = {"db": ResourceSpec(memory=8, host="h1")}
    world.boot(PoolSpec(hosts={"h1": HostSpec(8), "h2": HostSpec(8)}, resources=resources))
    world.settle()
    world.post(Cordon(host="h2"))
    world.settle()
    world.site.hosts["h1"].power_off()
    world.settle()
    world.timing.thought = 10
    world.post(ConfirmOff(host="h1"))
    assert world.run_until(lambda: world.recorder.state.hosts["h1"].state == "fenced", 60)
    world.clock.run(2)
    world.timing.thought = 0.001
    world.post(Undrain(host="h2"))
    world.settle()
    assert world.site.hosts["h2"].runs("db")


def test_a_controller_on_a_lost_history_is_not_compared_with_the_new_one():
    world = World()
    world.boot(PoolSpec(hosts={"h1": HostSpec(), "h2": HostSpec()}))
    world.settle()
    (old,) = world.controllers
    before = world.server.data.copy()
    world.post(Cordon(host="h1"))
    world.settle()
    assert old.is_at_head

    # Another history of the same length, with the same times.
    lost = chain.decode_all(world.server.data.log[len(before.log) :])
    other = [replace(each, host="h2") if hasattr(each, "host") else each for each in lost]
    entries, head = chain.seal_all(before.head, other)
    world.server.data = before
    world.recorder.rewound(before.log)
    world.server.commit(Batch(before.head, head, entries))
    ours, theirs = old.engine.state, world.recorder.state
    assert (ours.position, ours.at) == (theirs.position, theirs.at)
    assert ours.hosts != theirs.hosts
    Checker(world).compare_with_replay()


def test_a_process_that_its_agent_was_twice_told_to_forget_is_found_again():
    world, web = World(), ResourceSpec("process", command=("serve",), host="h2")
    world.boot(PoolSpec(hosts={"h1": HostSpec(), "h2": HostSpec()}, resources={"web": web}))
    world.settle()
    world.post(Remove(resources=("web",)))
    world.settle()
    host, position = world.recorder.state.hosts["h2"], world.recorder.state.position
    address = {"identity": host.identity, "boot": host.boot, "incarnation": host.incarnation}
    intent = {"op": "forget", "resource": "web", "generation": 99, "position": position}
    world.server.send("h2", Order(host="h2", spec=ResourceSpec(), **address, **intent))
    world.clock.run(5)
    world.post(Apply(pool=PoolSpec(resources={"web": replace(web, host="h1")})))
    world.settle()
    assert world.status().resources["web"].host == "h2"
    assert world.recorder.actions == []


def test_two_plans_that_empty_one_host_are_not_planned_in_a_loop(monkeypatch):
    world, planned = World(), []
    resources = {"db": ResourceSpec(host="h1"), "web": ResourceSpec(host="h1")}
    world.boot(PoolSpec(hosts={"h1": HostSpec(), "h2": HostSpec()}, resources=resources))
    world.settle()
    jobs = [drain._Job("standby", ("h1",)), drain._Job("drain", ("h1",))]
    monkeypatch.setattr(drain, "_jobs", lambda _: jobs)
    monkeypatch.setattr(drain, "_follow", lambda *_: planned.append(world.clock.now))
    world.post(Cordon(host="h1"))
    world.clock.run(5)
    assert 2 <= len(planned) <= 10


def test_a_directory_that_one_of_two_hosts_has_not_mounted_is_not_formatted():
    world, hosts = World(), {"h1": HostSpec(), "h2": HostSpec()}
    world.boot(PoolSpec(hosts=hosts, storage={"san": StorageSpec("/san")}))
    world.settle()
    assert world.site.media["/san"]
    unmounted = world.site.hosts["h2"].clones = {}
    world.clock.run(120)
    assert unmounted == {"/san": {}}
    assert "slot-unusable h2" in world.recorder.state.alerts


def test_a_new_leader_does_not_believe_the_late_copy_of_an_old_report(monkeypatch):
    world, web = World(), ResourceSpec("process", command=("serve",), host="h1")
    world.boot(PoolSpec(hosts={"h1": HostSpec(), "h2": HostSpec()}, resources={"web": web}))
    world.settle()
    sent, report = [], world.server.report
    monkeypatch.setattr(world.server, "report", lambda *each: (sent.append(each), report(*each)))
    world.post(Stop(resource="web"))
    world.settle()
    *_, stopped = (each for host, each in sent if host == "h1" and isinstance(each, Update))
    assert stopped.seen.state == "stopped"
    world.post(Start(resource="web"))
    world.settle()

    world.agents["h1"].paused = True
    world.controllers[0].kill()
    world.start_controller()
    assert world.run_until(lambda: world.engine is not None, 10)
    report("h1", stopped)
    world.clock.run(3)
    holds = world.recorder.state.resources["web"].holds
    assert {host: hold.state for host, hold in holds.items()} == {"h1": "running"}


def test_a_new_primary_that_missed_a_publication_is_sent_everything():
    world = World()
    world.boot(PoolSpec(hosts={"h1": HostSpec(), "h2": HostSpec()}))
    world.settle()
    world.server.stall_replica()
    world.server.fail_over()
    del world.server.data.targets["h2"]
    world.server.data.orders[9, "h2/web"] = "long since carried out"
    world.settle()
    assert (list(world.server.data.targets), world.server.data.orders) == (["h1", "h2"], {})


def test_a_new_leader_does_not_believe_the_late_copy_of_an_old_heartbeat(monkeypatch):
    world = World()
    world.boot(PoolSpec(hosts={name: HostSpec() for name in ("h1", "h2", "h3")}))
    world.settle()
    sent, report = [], world.server.report
    monkeypatch.setattr(world.server, "report", lambda *each: (sent.append(each), report(*each)))
    world.clock.run(10)
    old = next(each for host, each in sent if host == "h1")
    world.site.hosts["h1"].power_off()
    world.clock.run(60)

    world.controllers[0].kill()
    world.start_controller()
    assert world.run_until(lambda: world.engine is not None, 10)
    report("h1", old)
    world.clock.run(1)
    assert world.recorder.state.hosts["h1"].state == "lost"
