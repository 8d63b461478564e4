"""Whose word counts, and what it proves."""

from reberth.events.commands import ConfirmOff, Disarm, ReportAlive
from reberth.events.devices import key_of
from reberth.events.jobs import Claimant, ClaimAsked, FenceReported
from reberth.events.reports import Seen
from reberth.services.controller.hosts.inventory import MOST_AT_ONCE
from tests.controller.rig import Rig, Voice, device_of

RUNNING = Seen("running", generation=1, op="watch", result="ok")
WORKER = Claimant("w1", "boot", "ns", 1, 1)

SWITCHED = dict.fromkeys(("devices", "read_on"), (key_of(device_of("h1")),))


def pool():
    h1 = Voice("h1", db=RUNNING)
    return Rig(h1, Voice("h2"), Voice("h3")), h1


def starts(bench):
    return [order.host for order in bench.logged("order.issued") if order.op == "start"]


def claim(bench, name="c1"):
    attempt = bench.logged("fence.ordered")[-1].position
    bench.turn(ClaimAsked(host="h1", claim=name, attempt=attempt, claimant=WORKER))


def test_another_machine_with_the_same_name_proves_nothing_and_stops_fencing():
    bench, h1 = pool()
    twin = Voice("h1", boot=2, identity="twin")
    bench.turn(twin.inventory())
    bench.voices[bench.voices.index(h1)] = twin
    bench.run(60)
    assert "name-conflict" in bench.alerts
    assert bench.status.resources["db"].host == "h1"
    assert not bench.logged("host.fenced") and not bench.logged("fence.ordered")


def test_a_retired_boot_is_never_accepted_again_and_raises_an_alert():
    bench, h1 = pool()
    bench.turn(ConfirmOff(id="slip", host="h1", force=True))
    bench.turn(h1.inventory())
    bench.run(10)
    assert bench.status.hosts["h1"].state == "fenced"
    assert "retired-boot" in bench.alerts


def test_a_late_proof_does_not_condemn_a_later_boot_and_its_claim_holds_that_boot_out():
    bench, h1 = pool()
    bench.voices.remove(h1)
    bench.run(31)
    claim(bench)
    bench.voices.append(again := Voice("h1", boot=2))
    bench.turn(again.inventory())
    bench.run(3)
    assert bench.status.hosts["h1"].state == "fenced"
    assert starts(bench) in (["h2"], ["h3"])
    bench.turn(FenceReported(host="h1", claim="c1", off=True, message="", **SWITCHED))
    assert [(each.boot, each.proof) for each in bench.logged("host.fenced")] == [(1, "later-boot")]


def test_an_attempt_is_granted_to_one_claim_and_no_other_can_prove_anything():
    bench, h1 = pool()
    bench.voices.remove(h1)
    bench.run(31)
    claim(bench, "c1")
    claim(bench, "c2")
    bench.turn(FenceReported(host="h1", claim="c2", off=True, message="", **SWITCHED))
    assert [each.claim for each in bench.logged("fence.claimed")] == ["c1"]
    assert bench.status.hosts["h1"].state == "lost"


def test_silence_is_not_judged_while_the_inboxes_are_behind():
    bench, h1 = pool()
    bench.voices.remove(h1)
    bench.run(20, caught_up=False)
    assert not bench.logged("host.lost")


def test_a_first_start_waits_for_a_host_that_has_never_reported():
    bench = Rig(Voice("h1"), resources=())
    bench.declare(hosts=("h2",), resources=("db",))
    bench.run(120)
    assert not starts(bench) and not bench.logged("fence.ordered")
    assert "h2" in bench.status.resources["db"].reason
    bench.turn(ConfirmOff(id="off", host="h2"))
    bench.run(3)
    assert starts(bench) == ["h1"]


def test_an_agent_that_has_acted_beyond_the_log_puts_history_in_doubt():
    bench, h1 = pool()
    bench.turn(h1.inventory(position=10_000))
    assert "history-doubted" in bench.alerts


def test_posted_heartbeats_end_a_silence():
    bench, h1 = pool()
    bench.voices.remove(h1)
    for number in range(20):
        bench.run(1)
        bench.turn(ReportAlive(id=f"beat-{number}", host="h1"))
    assert not bench.logged("host.lost")


def test_a_host_that_joins_during_a_search_is_told_what_to_probe_for():
    bench = Rig(Voice("h1"), resources=())
    bench.declare(hosts=("h2",), resources=("ip",), driver="ocf", agent="heartbeat:Dummy")
    notices = bench.turn(Voice("h2").inventory()).notices
    assert [list(notice.probe) for host, notice in notices if host == "h2"] == [["ip"]]


def test_one_position_beyond_the_log_puts_history_in_doubt_once():
    bench, h1 = pool()
    for _ in range(3):
        bench.turn(h1.inventory(position=10_000))
        bench.run(3)
    assert len(bench.logged("history.doubted")) == 1


def test_a_wild_count_of_failures_does_not_flood_the_log():
    bench, h1 = pool()
    bench.turn(Disarm(id="disarm"), h1.inventory())
    h1.resources["db"] = Seen("failed", generation=2, op="watch", result="ok")
    bench.turn(h1.inventory())
    generation = bench.engine.state.resources["db"].holds["h1"].generation
    h1.resources["db"] = Seen("failed", generation, "watch", "ok", failures=20_000)
    bench.turn(h1.inventory())
    assert len(bench.logged("op.failed")) == MOST_AT_ONCE
