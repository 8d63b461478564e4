"""With any one rule of the safety protocol turned off, the checker must find the harm.

Each storm is made of the faults that the rule guards against, and seeds are tried until one tells.
Where chance seldom finds the one bad moment, a story goes straight to it.
"""

import json
import math

import pytest
from msgspec.structs import replace

from reberth.events import facts
from reberth.services.agent import ledger
from reberth.services.agent.health import checks
from reberth.services.agent.managed_resource import ManagedResource
from reberth.services.agent.order_queue import OrderQueue
from reberth.services.agent.resource_table import ResourceTable
from reberth.services.agent.self_fencing.feeding import Feeding
from reberth.services.agent.slots.duties import Slots
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, readiness
from reberth.services.controller.fencing import attempts, policy, watchdog, watchdog_proof
from reberth.services.controller.guests import definitions
from reberth.services.controller.health import guards
from reberth.services.controller.health import policy as health_policy
from reberth.services.controller.hosts import heartbeats, log_loss, remembering, witnesses
from reberth.services.controller.resources import locate, migrations, restart_policy
from reberth.services.controller.runtime.controller import Controller
from reberth.services.controller.site import quorum
from reberth.services.projector import devices, planner_input, publication
from reberth.services.projector.fold import pool as pool_folds
from reberth.services.simulator.chaos import faults, final_checks, trial
from reberth.services.simulator.chaos.checker import Checker
from reberth.services.simulator.scenarios import play, script
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World
from reberth.services.simulator.world.store import MemoryStore
from reberth.workers.jobs import fencing as fence_job
from tests.scenarios.test_scenarios import COMMANDS

SEEDS = range(400)


POOL = """
[hosts]
h1 = { fence = %s }
h2 = {}

[resources]
db = { host = "h1" }
web = { host = "h1", driver = "process", command = ["serve"] }
"""
BMC, WATCHDOG = '[{ agent = "fence_ipmilan" }]', '[{ watchdog = "/dev/watchdog" }]'
STORAGE = '[storage.san]\npath = "/san"\n'
STORMS, STORIES = {}, {}


def storm(harm, *kinds):
    def register(sabotage):
        STORMS[sabotage.__name__] = sabotage, harm, kinds

    return register


def story(harm, *steps, fence="[]", stalls=(), slots=False):
    """`stalls` are the seconds for which the controller stands still in each of its next writes."""

    def register(sabotage):
        STORIES[sabotage.__name__] = sabotage, harm, (list(steps), fence, stalls, slots)

    return register


@story("broken-chain", "start-controller &", "stop db", "wait 20s", stalls=[10])
def rule_1_any_controller_may_write(patch):
    patch(MemoryStore, "check_writer", lambda *_: None)


@story("unlogged-order", "migrate db h2", stalls=[6, 6, 6])
def rule_2_orders_go_out_before_they_are_logged(patch):
    record = Controller._record

    def publish_first(self, term, turn, notes):
        if turn.events:
            self._publish(term)
            self._store.enqueue(turn.jobs)
        record(self, term, turn, notes)

    patch(Controller, "_record", publish_first)


@storm("double-run", faults.migrate, faults.migrate, faults.guest_ends, faults.command)
def rule_3_an_agent_obeys_an_older_generation(patch):
    def offer(self, order):
        entry = self._table.resources.get(order.resource)
        if entry is None or entry.seen.generation != order.generation:
            self.offered[order.resource] = order

    patch(OrderQueue, "offer", offer)


@storm("double-run", faults.libvirt_down, faults.partition)
def rule_3_an_unreachable_driver_means_stopped(patch):
    shown = ManagedResource.shown
    patch(
        ManagedResource,
        "shown",
        lambda self, blind: replace(self.seen, state="stopped") if blind else shown(self, blind),
    )
    patch(locate, "is_awaited", lambda host, signs, search: False)


@storm("double-run", faults.partition)
def rule_4_silence_is_proof(patch):
    patch(attempts, "order", lambda ctx, name, *_: attempts.prove(ctx, name, "power-off", ""))


@story("double-run", "miswire-fence h1", "isolate h1", fence=BMC)
def rule_4_power_is_not_read_back(patch):
    patch(fence_job, "read_back", lambda *_: iter(()))


@storm("double-run", faults.misread_fence, faults.partition)
def rule_4_every_device_is_trusted(patch):
    patch(devices, "trusted", lambda state, name: tuple(devices.fit_devices(state, name)))


@story("double-run", "cordon h1", "restart-agent h1")
def rule_4_a_restarted_agent_is_a_later_boot(patch):
    begin = ledger.begin
    patch(ledger, "begin", lambda last, boot_id: begin(last, f"{boot_id}-{last.incarnation}"))


@story("double-run", "isolate h1", fence=WATCHDOG)
def rule_4_a_watchdog_is_not_waited_out(patch):
    patch(watchdog_proof, "awaited", lambda _: None)


@story("double-run", "isolate h1", "fence h1", fence=WATCHDOG, slots=True)
def rule_14_a_lease_alone_proves_a_host_that_has_a_slot(patch):
    patch(watchdog, "poison_needed", lambda host: [])


@story(
    "double-run",
    "clone-storage h1 &",
    "reboot h1",
    "migrate db h1",
    "isolate h1",
    fence=WATCHDOG,
    slots=True,
)
def rule_14_a_slot_needs_no_echo(patch):
    patch(
        Feeding,
        "_covered_until",
        property(lambda self: max(self.lease.until, self._slots.valid_until("san"))),
    )


@story(
    "double-run", "stall-replica", "stop-agent h1", "fail-over-redis", "wait 10m", fence=WATCHDOG
)
def rule_14_a_loss_of_log_leaves_nobody_unsure(patch):
    patch(pool_folds, "_doubt_watchdogs", lambda *_: None)


@story(
    "double-run",
    "stall-replica",
    "isolate h1",
    "stop db",
    "rejoin h1 &",
    "fail-over-redis",
    fence=WATCHDOG,
)
def rule_14_a_revocation_need_not_be_remembered(patch):
    patch(remembering, "is_remembered", lambda *_: True)


@storm("needless-harm", faults.redis_down, faults.partition)
def rule_14_nobody_feeds_from_a_slot(patch):
    patch(Slots, "valid_until", lambda *_: -math.inf)


@storm("unclaimed-fence", faults.partition)
def rule_5_a_job_needs_no_claim(patch):
    patch(fence_job, "obtain_claim", lambda asked: fence_job.read_target(asked.host))


@storm(
    "late-fence",
    faults.power_cut,
    faults.partition,
    faults.fence_trouble,
    faults.worker_trouble,
    faults.migrate,
)
def rule_5_an_open_claim_keeps_no_host_out(patch):
    why_closed = planner_input.why_closed

    def heedless(state, name, silent=False):
        return None if state.hosts[name].claims else why_closed(state, name, silent)

    patch(planner_input, "why_closed", heedless)
    patch(readiness, "why_closed", heedless)


@story("healthy-host-fenced", *(f"freeze-redis 35.{n}" for n in range(0, 10, 2)), fence=BMC)
def rule_6_silence_counts_while_the_leader_was_out_of_contact(patch):
    patch(heartbeats, "contact_lost", lambda ctx: None)
    patch(policy, "is_mass_failure", lambda *_: False)  # The brake is the second line of defence.


@storm("mass-fence", faults.switch_failure)
def rule_7_there_is_no_brake(patch):
    patch(policy, "is_mass_failure", lambda *_: False)


@story(
    "double-run",
    "stop db",
    "stall-replica",
    "start db",
    "isolate h1 &",
    "fail-over-redis",
    "start db",
)
def rule_8_history_is_always_trusted(patch):
    patch(log_loss, "may_be_lost", lambda *_: False)
    patch(log_loss, "check_position", lambda *_: None)


@story(
    "double-run",
    "start-controller",
    "power-off h2",
    "confirm-off h2",
    "stop db",
    "stall-replica",
    "power-on h2",
    "cordon h1",
    "start db",
    "isolate h2 &",
    "fail-over-redis",
    "start db",
)
def rule_8_a_host_that_was_off_is_never_awaited(patch):
    patch(witnesses, "all_vouch", lambda *_: True)


@storm("given-up", faults.storage_outage, faults.op_fails)
def a_default_ban_is_for_ever(patch):
    patch(restart_policy, "is_forgivable", lambda *_: False)


@storm("needless-harm", faults.storage_outage)
def a_failed_stop_fences_at_once(patch):
    patch(restart_policy, "STOP_RETRIES", 0)


@story("double-run", "migrate db h2 &", "wait 4700ms &", "isolate h2")
def rule_9_the_source_says_where_the_guest_is(patch):
    conclude = migrations._conclude

    def release_the_destination(ctx, name, resource, migration):
        if migration.to not in resource.seen_on:
            ctx.record(facts.ResourceSeen(resource=name, host=migration.to, state="stopped"))
        conclude(ctx, name, resource, migration)

    patch(migrations, "is_resolved", lambda ctx, resource, migration: bool(migration.sealed))
    patch(migrations, "_conclude", release_the_destination)


@story("double-run", "stop-agent h2", "move-by-hand db to h2")
def rule_10_nobody_is_asked(patch):
    patch(locate, "is_awaited", lambda *_: False)


@story("healthy-host-fenced", "stop-agent h1", "wait 1m", fence=BMC)
def rule_11_an_agent_that_is_stopped_on_purpose_has_no_grace(patch):
    verdict = policy.verdict
    patch(policy, "verdict", lambda host, *rest: verdict(host._replace(agent_left=False), *rest))


@story("late-write", "cut-storage h1 &", "restart db", "mend-storage h1", slots=True)
def a_plain_stop_releases_a_guest_without_its_storage(patch):
    patch(checks, "_may_have_queued", lambda *_: False)


@story("late-write", "cut-storage h1", "mend-storage h1", slots=True)
def a_lost_guest_is_killed_and_its_writes_are_not_dropped(patch):
    patch(checks, "_may_have_queued", lambda *_: False)
    patch(guards, "must_discard", lambda *_: False)


@story("needless-harm", "cut-storage h1 &", "wait 20s &", "mend-storage h1", slots=True)
def storage_gets_no_time_to_return(patch):
    patch(health_policy, "patience", lambda *_: 1.0)


@story("needless-harm", "cut-uplink h1 &", "wait 20s &", "mend-uplink h1")
def an_uplink_gets_no_time_to_return(patch):
    patch(health_policy, "patience", lambda *_: 1.0)


@story("needless-harm", "cut-uplink h1 h2", "wait 1m")
def trouble_on_one_host_is_never_compared_with_the_others(patch):
    patch(health_policy, "tally_of", lambda votes: health_policy.Tally(1, 1, 1))
    patch(planner_input, "why_closed", lambda *_: None)


@storm("bad-placement", faults.power_cut, faults.command)
def the_planner_is_told_of_no_guests(patch):
    situation = Context.situation
    patch(Context, "situation", lambda *args, **kw: replace(situation(*args, **kw), homes={}))


@storm("replay-differs", faults.power_cut)
def the_engine_changes_the_state_without_an_event(patch):
    prove = attempts.prove

    def and_forget(ctx, name, *args, **kwargs):
        prove(ctx, name, *args, **kwargs)
        ctx.state.hosts[name].losses = []

    patch(attempts, "prove", and_forget)


@storm("not-recovered", faults.power_cut, faults.migrate, faults.worker_trouble)
def a_lost_job_is_never_issued_again(patch):
    patch(orders, "SEND_AGAIN", math.inf)


@storm("double-run", faults.started_by_hand, faults.migrate, faults.command)
def rule_12_a_permit_is_never_taken_back(patch):
    patch(
        ManagedResource, "_permitted_by", lambda self, order: order.op == "start" or self.permitted
    )
    patch(ManagedResource, "_set", lambda self, seen: setattr(self, "seen", seen))
    patch(ResourceTable, "close_gate", lambda *_: False)


@storm("old-image", faults.changed_by_hand, faults.changed_by_hand, faults.partition)
def rule_13_nobody_looks_at_the_images(patch):
    launch = publication.launch
    patch(publication, "launch", lambda *args: replace(launch(*args), as_is=True))


@storm("lost-edit", faults.changed_by_hand, faults.guest_ends)
def rule_13_the_pools_copy_is_never_brought_up_to_date(patch):
    patch(definitions, "_original", lambda *_: None)


@story(
    "double-run",
    *("shutdown", "stall-replica", "startup", "isolate h1 &", "kill-controller &"),
    *("fail-over-redis &", "start-controller", "startup", "wait 3min"),
)
def rule_8_a_host_that_a_shutdown_emptied_is_never_awaited(patch):
    patch(quorum, "excuses", lambda ctx, name, _: ctx.state.hosts[name].ready_for_off)


@pytest.mark.parametrize("name", STORMS)
def test_a_storm_finds_the_harm(name, monkeypatch):
    sabotage, harm, kinds = STORMS[name]
    sabotage(monkeypatch.setattr)
    trials = (trial.run(seed, kinds) for seed in SEEDS)
    told = next((each for each in trials if each.violation and each.violation.code == harm), None)
    assert told, f"no seed led to {harm}"
    monkeypatch.undo()
    assert trial.run(told.seed, kinds).violation is None


@pytest.mark.parametrize("name", STORIES)
def test_a_story_finds_the_harm(name, monkeypatch, tmp_path):
    sabotage, harm, plot = STORIES[name]
    assert harm_in(tmp_path / "story.toml", *plot) is None
    sabotage(monkeypatch.setattr)
    assert harm_in(tmp_path / "story.toml", *plot) == harm


def harm_in(path, steps, fence, stalls, slots):
    path.write_text(f"steps = {json.dumps(steps)}" + POOL % fence + STORAGE * slots)
    world = World()
    played = play.play(script.load(path, COMMANDS), world)
    next(played)
    world.recorder.followers.append(Checker(world).saw)
    pauses = (("pause", seconds) for seconds in stalls)
    world.timing.write_fault = lambda: next(pauses, None)
    for step in played:
        if step.failure:
            return step.failure.code
    try:
        final_checks.check_log(world)
    except Violation as violation:
        return violation.code
    return None
