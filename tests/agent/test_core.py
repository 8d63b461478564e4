import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reberth.events.orders import Inspection, Renewal, Survey
from reberth.events.reports import Domain, Goodbye, Heartbeat, Inspected, Inventory, Seen, Update
from reberth.events.spec import ResourceSpec
from reberth.services.agent.tasks import RUNNING, Feed, Finding, ListProcesses, Look, Save, Work
from tests.agent.rig import SERVICE, VM, Rig, are, works

DEAD = Finding("stopped", cause="crashed")


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def running(rig):
    rig.order("start", 1)
    assert rig.seen() == Seen("running", 1, "start", "ok")
    return rig


def kinds(reports):
    return [type(report) for report in reports]


def test_boots_and_incarnations_are_counted(running):
    running.restart()
    running.core.server_changed(0)
    running.settle()
    assert running.seen().state == "running"
    running.restart("second")
    firsts = [report for report in running.reports if report.seq == 1]
    assert kinds(firsts) == [Inventory] * 4
    assert [(r.boot, r.incarnation) for r in firsts] == [(1, 1), (1, 2), (1, 3), (2, 4)]
    assert (firsts[-1].resources, firsts[-1].position) == ({}, 1)


@pytest.mark.parametrize(
    "wrong", [{"boot": 2}, {"incarnation": 2}, {"identity": "twin"}, {"host": "h2"}]
)
def test_an_order_for_someone_else_is_refused(rig, wrong):
    assert rig.order("start", 1, **wrong)
    assert not rig.ops("start")
    assert not rig.told(Update)


def test_a_late_start_does_not_undo_a_stop(rig):
    rig.order("stop", 2)
    rig.restart()
    assert rig.order("start", 1) == "generation 2 came first"
    assert not rig.ops("start")


def test_a_repeated_order_gets_the_stored_result(running):
    running.restart()
    running.order("start", 1)
    assert running.ops("start") == ["start"]
    assert [update.seen for update in running.told(Update)] == [running.seen()] * 2


def test_nothing_is_done_before_it_is_on_disk(rig):
    rig.hold = are(Save)
    rig.order("start", 1)
    rig.wait(5)
    assert not rig.ops("start")
    assert len(rig.told(Heartbeat)) == 6
    rig.release()
    assert rig.ops("start")


def test_an_order_not_yet_accepted_dies_with_its_incarnation(rig):
    rig.hold = are(Save)
    rig.order("start", 1)
    rig.core.server_changed(0)
    rig.release()
    assert not rig.ops("start")
    assert rig.disk.incarnation == 2


def test_only_the_latest_waiting_order_is_kept(rig):
    rig.hold = works("start")
    for generation, op in enumerate(["start", "migrate", "stop"], 1):
        rig.order(op, generation)
    rig.send(Survey(full=True))
    assert rig.seen() == Seen("unknown", 3, "stop")
    rig.release()
    assert rig.ops("start", "migrate", "stop") == ["start", "stop"]
    assert rig.seen() == Seen("stopped", 3, "stop", "ok")


def test_a_start_cut_by_restarts_is_not_called_stopped_while_it_may_go_on(rig):
    rig.hold = are(Work)
    rig.order("start", 1)
    for _ in range(2):
        rig.restart()
        rig.wait(5)
        assert rig.seen() == Seen("unknown", 1, "start", "interrupted")
    rig.here["vm"] = RUNNING
    rig.release()
    assert rig.seen() == Seen("running", 1, "start", "interrupted")


@pytest.mark.parametrize("op", ["start", "stop", "migrate", "watch"])
def test_what_runs_on_after_an_interrupted_order_is_monitored(running, op):
    running.hold = works(op)
    running.order(op, 2)
    running.hold = lambda task: False
    for _ in range(2):
        running.restart()
    running.by_hand("vm", DEAD)
    assert (running.seen().cause, running.seen().failures) == ("crashed", 1)


def test_a_full_disk_stops_orders_and_nothing_else(running):
    running.full = True
    running.order("stop", 2)
    assert running.told(Inventory)[-1].machine.blind["libvirt"] == "no space left"
    running.wait(30)
    assert (running.seen().state, running.ops("stop")) == ("running", [])
    running.full = False
    running.wait(3)
    assert running.seen() == Seen("stopped", 2, "stop", "ok")
    assert not running.told(Inventory)[-1].machine.blind


def test_a_dead_resource_fails_at_once_and_at_every_interval(running):
    running.by_hand("vm", DEAD)
    running.wait(25)
    assert [update.seen.failures for update in running.told(Update)] == [0, 1, 2, 3]
    assert running.seen().cause == "crashed"
    running.order("start", 2)
    assert running.seen() == Seen("running", 2, "start", "ok")


def test_a_failed_start_is_monitored_and_keeps_its_reason(rig):
    rig.hold = works("start")
    rig.order("start", 1)
    rig.finish(rig.pending[0], Finding("stopped", "failed", "no disk", "hard"))
    rig.wait(20)
    assert rig.seen() == Seen(
        "stopped", 1, "start", "failed", None, 2, "hard", "no disk", "crashed"
    )


@pytest.mark.parametrize("cause", ["guest-shutdown", "migrated", "vanished"])
def test_other_endings_are_told_once(running, cause):
    running.by_hand("vm", Finding("stopped", cause=cause))
    running.wait(60)
    assert [update.seen.cause for update in running.told(Update)] == [None, cause]
    assert (running.seen().failures, running.ops("monitor")) == (0, [])


def test_a_stop_that_leaves_it_running_has_failed(running):
    running.hold = works("stop")
    running.order("stop", 2)
    running.finish(running.pending[0], RUNNING)
    assert (running.seen().state, running.seen().result) == ("running", "failed")


def test_a_blind_driver_counts_no_failure_and_leaves_the_others_alone(running):
    running.order("start", 2, "ip", SERVICE)
    running.blind = True
    running.wait(60)
    running.send(Survey(nonce="n"))
    assert running.told(Heartbeat)[-1].surveyed == "n"
    assert running.told(Inventory)[-1].machine.blind == {"libvirt": "frozen"}
    assert (running.seen().state, running.seen("ip").state) == ("unknown", "running")
    running.order("stop", 3)
    assert (running.seen().state, running.seen().result) == ("unknown", "unreachable")
    running.blind = False
    running.wait(30)
    assert (running.seen().state, running.seen().failures) == ("running", 0)


def test_a_hung_driver_does_not_silence_a_new_incarnation(running):
    running.hold = are(Look)
    running.restart()
    running.wait(4)
    assert kinds(running.reports[-4:]) == [Inventory, Heartbeat, Heartbeat, Heartbeat]
    assert running.seen().state == "unknown"


def test_a_hung_driver_holds_up_a_survey_for_five_seconds(running):
    running.hold = lambda task: isinstance(task, Look) and task.driver == "libvirt"
    running.send(Survey(nonce="n"))
    running.wait(5)
    inventory, heartbeat = running.told(Inventory)[-1], running.reports[-1]
    assert (list(inventory.machine.unseen), heartbeat.surveyed) == (["libvirt"], "n")


def test_a_survey_that_cannot_end_does_not_hold_up_the_inventory_for_ever(rig):
    rig.hold = works("probe")
    rig.send(Survey(nonce="n", probe={"ip": SERVICE}))
    before = len(rig.told(Inventory))
    rig.send(Survey(full=True))
    rig.wait(10)
    assert len(rig.told(Inventory)) == before + 1
    assert rig.told(Heartbeat)[-1].surveyed is None


def test_without_libvirt_a_survey_waits_for_a_fresh_look_at_the_processes(running):
    running.order("stop", 2)
    running.blind, running.processes = True, {}
    running.send(Survey(nonce="first"))
    assert running.told(Inventory)[-1].machine.still_seen == ("libvirt",)
    assert running.seen().state == "stopped"
    running.hold, running.processes = are(ListProcesses), {"u1": "vm", "u2": "stranger"}
    running.send(Survey(nonce="second"))
    running.wait(3)
    assert running.told(Heartbeat)[-1].surveyed == "first"
    running.release()
    assert (running.told(Heartbeat)[-1].surveyed, running.seen().state) == ("second", "unknown")
    assert running.told(Inventory)[-1].others == {"stranger": Domain(0, 0, True, "u2")}
    running.hold = are(ListProcesses)
    running.send(Survey(nonce="third"))
    running.wait(7)
    assert running.told(Inventory)[-1].machine.unseen == ["libvirt"]


@pytest.mark.parametrize(("migrating", "lasts"), [(False, 15), (True, 600)])
def test_a_handover_that_gets_nowhere_ends(running, migrating, lasts):
    running.core.shut_down(running.now)
    running.hold = works("migrate")
    if migrating:
        running.order("migrate", 2, peer="h2")
    running.settle()
    running.wait(lasts - 1)
    assert not running.core.handed_over
    running.wait(2)
    assert running.core.handed_over


@pytest.mark.parametrize("cut_short", [True, False])
def test_a_start_period_outlasts_its_agent(rig, cut_short):
    rig.hold = works("start") if cut_short else rig.hold
    rig.order("start", 1, "ip", replace(SERVICE, health=("ready",)))
    rig.here["ip"] = RUNNING
    rig.restart()
    rig.here["ip"] = Finding("failed", unhealthy=True)
    rig.wait(299)
    assert (rig.seen("ip").awaiting_health, rig.seen("ip").failures) == (True, 0)
    rig.wait(3)
    assert (rig.seen("ip").awaiting_health, rig.seen("ip").failures) == (False, 1)


def test_domains_that_come_and_go_by_hand(rig):
    rig.order("watch", 1)
    rig.by_hand("stranger", RUNNING)
    assert rig.told(Inventory)[-1].others == {"stranger": Domain(32, 1)}
    for found in (Finding("incoming"), RUNNING, DEAD):
        rig.by_hand("vm", found)
    states = [(update.seen.state, update.seen.failures) for update in rig.told(Update)]
    assert states == [("stopped", 0), ("incoming", 0), ("running", 0), ("stopped", 1)]


def test_a_forgotten_domain_is_another_domain(running):
    running.order("forget", 2, spec=ResourceSpec())
    running.restart()
    running.wait(30)
    inventory = running.told(Inventory)[-1]
    assert (list(inventory.others), inventory.resources["vm"].op) == (["vm"], "forget")
    assert not running.ops("monitor")
    assert running.order("stop", 1)


def test_a_forget_is_done_once_it_is_on_disk(running):
    running.hold = are(Save)
    running.order("forget", 2)
    running.finish(running.pending[0], running.perform(running.pending[0]))
    running.hold = lambda task: False
    running.restart()
    assert (running.seen().result, list(running.told(Inventory)[-1].others)) == ("ok", ["vm"])


def test_a_migration_that_outlived_the_agent_delays_no_heartbeat(running):
    running.hold = lambda task: isinstance(task, Work) and task.op in ("migrate", "watch")
    running.order("migrate", 2)
    running.restart()
    assert [report.incarnation for report in running.reports[-2:]] == [2, 2]
    assert running.seen().result == "interrupted"


def test_a_survey_is_not_answered_by_a_look_that_began_before_it(rig):
    rig.hold = are(Look)
    rig.core.notice("libvirt")
    rig.settle()
    early = rig.pending[0], rig.perform(rig.pending[0])
    rig.here["vm"], rig.domains = RUNNING, {"vm"}
    rig.send(Survey(nonce="n"))
    rig.hold = lambda task: isinstance(task, Look) and task.driver == "libvirt"
    rig.settle()
    rig.finish(*early)
    rig.wait(1)
    assert rig.told(Heartbeat)[-1].surveyed is None
    rig.release()
    inventory, heartbeat = rig.reports[-2:]
    assert (list(inventory.others), heartbeat.surveyed) == (["vm"], "n")


def test_a_look_that_began_before_a_start_ended_does_not_undo_it(rig):
    rig.hold = are(Look)
    rig.core.notice("libvirt")
    rig.settle()
    early = rig.pending[0], rig.perform(rig.pending[0])
    rig.order("start", 1)
    rig.finish(*early)
    assert rig.seen().state == "running"


def test_a_quiet_survey_costs_one_heartbeat_and_sets_the_interval(running):
    before = len(running.reports)
    running.send(Survey(nonce="n", heartbeat=5, probe={"ip": SERVICE}))
    running.wait(10)
    assert kinds(running.reports[before:]) == [Heartbeat] * 3
    assert {report.surveyed for report in running.reports[before:]} == {"n"}


def test_a_probe_finds_what_runs_even_once_it_is_forgotten(rig):
    rig.here["ip"] = RUNNING
    rig.send(Survey(nonce="n", probe={"ip": SERVICE, "job": ResourceSpec("process")}))
    assert rig.seen("ip") == Seen("running")
    rig.order("forget", 7, "ip")
    rig.send(Survey(nonce="m", probe={"ip": SERVICE}))
    assert (rig.seen("ip"), rig.seen("job")) == (Seen("running", 7), None)
    rig.wait(10)
    assert rig.ops("monitor")


def test_a_stop_goes_by_the_definition_under_which_it_runs(rig):
    rig.order("start", 1, "ip", SERVICE)
    rig.order("stop", 2, "ip", replace(SERVICE, params={"ip": "new"}))
    rig.order("start", 3, "ip", VM)
    specs = [task.spec for task in rig.begun if isinstance(task, Work)]
    assert specs == [SERVICE, SERVICE, VM]


def test_a_driver_that_the_agent_lacks(running):
    running.order("start", 2, "job", ResourceSpec("process"))
    assert (running.seen("job").result, running.seen("job").severity) == ("failed", "hard")
    running.drivers = ("ocf",)
    running.restart()
    running.order("stop", 3)
    assert (running.seen().state, running.seen().result) == ("unknown", "unreachable")
    running.send(Inspection(id="q", describe=True))
    assert running.told(Inspected)[0].machine.drivers == ("ocf",)
    assert kinds(running.core.leave()) == [Goodbye]


def renew(rig, heartbeat=None, **fields):
    beat = heartbeat or rig.told(Heartbeat)[-1]
    usual = {"boot": beat.boot, "incarnation": beat.incarnation, "seq": beat.seq}
    return rig.send(Renewal(**usual | {"seconds": 5, "device": "stand-in"} | fields))


def feeds(rig):
    return sum(isinstance(task, Feed) for task in rig.begun)


def test_with_a_watchdog_nothing_starts_without_a_lease():
    rig = Rig(watchdog="stand-in")
    stale = rig.told(Heartbeat)[-1]
    rig.order("start", 1)
    rig.wait(11)
    assert "granted no lease" in rig.told(Inventory)[-1].machine.blind["libvirt"]
    renew(rig, stale)
    assert renew(rig, device="another")
    renew(rig, incarnation=9)
    assert (feeds(rig), rig.ops("start")) == (0, [])
    renew(rig)
    assert rig.ops("start")
    machine = rig.told(Inventory)[-1].machine
    assert (machine.watchdog, machine.blind) == (10, {})


def test_a_pool_that_only_observes_grants_no_lease_and_needs_none():
    rig = Rig(watchdog="stand-in")
    rig.by_hand("vm", RUNNING)
    rig.order("watch", 1)
    rig.order("watch", 2, "ip", SERVICE, peer="h2")
    assert (rig.seen(), rig.seen("ip")) == (Seen("running", 1, "watch", "ok"), None)


def test_a_renamed_resource_keeps_its_domain(rig):
    rig.order("watch", 1, "old", replace(VM, domain="vm"))
    rig.order("start", 2)
    rig.send(Survey(nonce="n"))
    assert rig.seen().state == "running"


def test_without_the_flag_a_renewal_feeds_nothing(rig):
    assert renew(rig)
    assert not feeds(rig)


MOVES = st.one_of(
    st.tuples(
        st.sampled_from(["start", "stop", "watch", "migrate"]), st.sampled_from(["vm", "ip"])
    ),
    st.tuples(st.sampled_from(["perform", "deliver"] * 3), st.integers(0, 9)),
    st.tuples(st.sampled_from(["restart", "redis", "survey", "wait", "full", "blind"]), st.none()),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(MOVES, min_size=20, max_size=80))
def test_any_interleaving_keeps_the_protocol(moves):
    rig, performed = Rig(), []
    rig.hold = lambda task: True
    for generation, (move, detail) in enumerate(moves, 1):
        _play(rig, performed, generation, move, detail)
        busy = [task.resource for task in rig.pending if isinstance(task, Work)]
        assert len(busy) == len(set(busy))
        for name in ("vm", "ip"):
            seen, record = rig.seen(name), rig.disk.records.get(name)
            if seen and seen.state == "stopped" and rig.here.get(name) == RUNNING:
                assert record.seen.generation > seen.generation, "it was released while running"
    rig.full = rig.blind = False
    for task, outcome in performed:
        rig.finish(task, outcome)
    rig.release()
    rig.wait(30)
    assert rig.core.idle
    for name, found in rig.here.items():
        assert rig.seen(name).state == found.state
        assert found != RUNNING or rig.disk.records[name].monitored
    for before, report in zip(rig.reports, rig.reports[1:], strict=False):
        if report.incarnation == before.incarnation:
            step = isinstance(report, Inventory | Update)
            assert (report.seq, report.revision) == (before.seq + 1, before.revision + step)
        else:
            assert isinstance(report, Inventory)


def _play(rig, performed, generation, move, detail):
    waiting = [task for task in rig.pending if all(task is not done for done, _ in performed)]
    match move:
        case "perform" if waiting:
            task = waiting[detail % len(waiting)]
            performed.append((task, rig.perform(task)))
        case "deliver" if performed:
            rig.finish(*performed.pop(detail % len(performed)))
        case "start" | "stop" | "watch" | "migrate":
            rig.order(move, generation, detail, VM if detail == "vm" else SERVICE)
        case "restart" if rig.disk.incarnation == rig.core.incarnation:  # Its disk is not hung.
            performed.clear()
            rig.restart()
        case "redis":
            rig.core.server_changed(rig.now)
            rig.settle()
        case "survey":
            rig.send(Survey(nonce=str(generation), full=True))
        case "wait":
            rig.wait(11)
        case "full" | "blind":
            setattr(rig, move, not getattr(rig, move))


def test_after_a_failed_ocf_stop_only_a_stop_that_succeeds_releases():
    rig = Rig()
    rig.order("start", 1, "nfs", SERVICE)
    rig.hold = works("stop")
    rig.order("stop", 2, "nfs", SERVICE)
    rig.here["nfs"] = Finding("stopped")
    rig.finish(rig.pending[0], Finding("failed", "failed"))
    rig.release()
    rig.wait(60)
    rig.restart()
    rig.order("watch", 3, "nfs", SERVICE)
    assert rig.seen("nfs").state == "failed"
    rig.order("stop", 4, "nfs", SERVICE)
    assert (rig.seen("nfs").state, rig.seen("nfs").result) == ("stopped", "ok")
