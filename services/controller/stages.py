"""The decisions of one turn, in their order. All run again until none has anything to add."""

from collections.abc import Callable
from typing import NamedTuple

from reberth.services.controller.alerts import conditions, delivery
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, steps
from reberth.services.controller.fencing import (
    attempts,
    device_checks,
    escalation,
    power_on,
    second_opinion,
    silent_hosts,
    watchdog_terms,
)
from reberth.services.controller.guests import definitions, start_gate, unprotected
from reberth.services.controller.health import hung_guests, relief, troubles
from reberth.services.controller.hosts import (
    agent_reports,
    heartbeats,
    log_loss,
    membership,
    remembering,
    witnesses,
)
from reberth.services.controller.resources import locate, migrations, pacing, reconcile
from reberth.services.controller.scheduling import (
    balancing,
    drain,
    leasing,
    pinned,
    recovery,
    repair,
    reserve,
    wishes,
)
from reberth.services.controller.site import shutdown, startup
from reberth.services.controller.storage import duties, evidence


class Stage(NamedTuple):
    name: str
    decisions: tuple[Callable[[Context], None], ...]
    skipped_while: tuple[Callable[[Context], bool], ...] = ()

    def run(self, ctx: Context) -> None:
        for holds in self.skipped_while:
            if holds(ctx):
                return
        for decide in self.decisions:
            decide(ctx)


def _hosts_changed(ctx: Context) -> bool:
    return bool(ctx.undecided.hosts)


def _resources_changed(ctx: Context) -> bool:
    return bool(ctx.undecided.resources)


def _log_in_doubt(ctx: Context) -> bool:
    return bool(ctx.state.doubt)


def _site_is_down(ctx: Context) -> bool:
    return ctx.state.site is not None


def _decide_hosts(ctx: Context) -> None:
    for name in ctx.undecided.take_hosts():
        if host := ctx.state.hosts.get(name):
            agent_reports.review_contest(ctx, name, host)
            silent_hosts.welcome_back(ctx, name, host)
            witnesses.note_host(ctx, name, host)
            remembering.note_host(ctx, name, host)
            duties.review_host(ctx, name, host)
            watchdog_terms.decide(ctx, name, host)
            device_checks.decide(ctx, name, host)
            escalation.decide(ctx, name, host)
            attempts.decide(ctx, name, host)
            power_on.decide(ctx, name, host)
            second_opinion.decide(ctx, name, host)
            startup.review_host(ctx, name, host)
            conditions.review_host(ctx, name, host)
            start_gate.review_host(ctx, name, host)
            definitions.review_host(ctx, name, host)


def _decide_definitions(ctx: Context) -> None:
    definitions.decide(ctx, pacing.put_off(ctx))


# Each `skipped_while` states a dependency between stages. The rest of the order is urgency.
STAGES = (
    Stage("hosts", (membership.follow, _decide_hosts, witnesses.decide, heartbeats.judge)),
    Stage("slots", (remembering.decide, duties.decide, evidence.judge)),
    Stage("fencing", (silent_hosts.decide,)),
    # A claim lets a worker cut power, so a host that was just heard must first call off its fence.
    Stage("claims", (attempts.grant_claims,), (_hosts_changed,)),
    Stage("log loss", (log_loss.decide,)),
    Stage("health", (troubles.decide, hung_guests.decide)),
    # Hosts that are off with the whole site have not failed their leases.
    Stage("leases", (leasing.decide,), (_site_is_down,)),
    Stage("maintenance", (pinned.resume, startup.decide, shutdown.decide)),
    Stage("resources", (reconcile.decide, _decide_definitions, start_gate.decide)),
    # A search may end only on a survey that began after the resource's latest change.
    Stage("searches", (locate.decide,), (_resources_changed,)),
    # Nothing may be placed on a host that a lease is about to take.
    Stage("recovery", (recovery.decide,), (_resources_changed, leasing.starting)),
    Stage("execution", (steps.decide, drain.finish, migrations.review_waits)),
    Stage("relief", (relief.decide,), (_log_in_doubt, recovery.busy)),
    # A recovery gets the room first.
    Stage(
        "moves",
        (repair.retry_migrations, drain.carry_on, repair.decide),
        (_log_in_doubt, recovery.busy),
    ),
    # The proof would compete with a recovery for the CPU, and be out of date when it came.
    # While a storage is away it would only repeat that alert.
    Stage(
        "reserve", (reserve.decide,), (recovery.busy, _site_is_down, troubles.storage_may_return)
    ),
    Stage("wishes", (wishes.decide,), (recovery.busy,)),
    Stage("balancing", (balancing.decide,)),
    Stage("unprotected domains", (unprotected.decide,)),
    Stage("alerts", (orders.review, conditions.review_pool, delivery.decide)),
)
