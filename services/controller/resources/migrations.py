"""Finds out where a guest is after a migration, whatever was reported (safety rule 9).

First the source is sealed: it accepts a later generation with no job running, or is proven off.
Only after that does a look at the destination say anything.
"""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans
from reberth.services.controller.guests import definitions
from reberth.services.controller.health import excuses
from reberth.services.controller.resources import failures
from reberth.services.projector.state import Migration, Resource

DISCARD_AGAIN = 10.0
FIRST_WAIT, LONGEST_WAIT = 5.0, 120.0  # Between tries while a job has the guest.
A_TRY = 20.0  # One that takes longer has got past the job.


def resolve(ctx: Context, name: str, resource: Resource, migration: Migration) -> None:
    if is_resolved(ctx, resource, migration):
        if _may_have_died_on_source(ctx, name, resource, migration):
            _look(ctx, name, migration.source, migration.to)
        # The destination gets the guest's snapshots from the pool, so the pool needs the latest.
        elif not definitions.is_being_fetched(ctx, name):
            _conclude(ctx, name, resource, migration)
        else:
            ctx.leader.migrations.fetching.start(name, definitions.SEND_AGAIN)
    elif not migration.sealed:
        _look(ctx, name, migration.source)
    elif ctx.state.hosts[migration.to].state == "fenced":
        signs = ctx.liveness.by_host[migration.to]
        if signs.prove_after < migration.sealed:
            signs.prove_after = migration.sealed
            ctx.dirty = True
    elif _is_stranded(ctx, name, resource, migration):
        # The hypervisor takes half a minute to give up on the source, with the guest down.
        orders.may_ask_again(ctx, name, migration.to)
        orders.issue(ctx, "stop", name, migration.to, cause=resource.cause)
    else:
        sender = migration.source if _may_have_arrived(resource, migration) else None
        _look(ctx, name, migration.to, sender)


def _may_have_arrived(resource: Resource, migration: Migration) -> bool:
    """And run there, before the agent could see it."""
    stayed = migration.source in resource.seen_on or migration.fault == "guest-ended"
    return not (stayed or migration.stalled)


def _may_have_died_on_source(
    ctx: Context, name: str, resource: Resource, migration: Migration
) -> bool:
    """Its agent took it for handed over, and so did not wait for its writes to land."""
    source, spec = resource.holds.get(migration.source), ctx.state.spec
    if migration.source_rechecked or not (spec.storage and spec.resources[name].is_guest):
        return False
    runs = any(hold.state == "running" for hold in resource.holds.values())
    return source is not None and source.state == "stopped" and not runs


def is_resolved(ctx: Context, resource: Resource, migration: Migration) -> bool:
    if not migration.sealed:
        return False
    to = ctx.state.hosts[migration.to]
    if migration.inspected or to.off_since > migration.sealed:
        return True
    # A source that runs the guest with no job has not handed it over, and now cannot.
    source = resource.holds.get(migration.source)
    return to.state == "fenced" and source is not None and source.state == "running"


def _is_stranded(ctx: Context, name: str, resource: Resource, migration: Migration) -> bool:
    """The source is proven off, and a look since then has found the copy still paused."""
    copy = resource.holds.get(migration.to)
    if migration.source in resource.holds or not copy or copy.order or copy.state != "incoming":
        return False
    return (
        ctx.state.armed
        and orders.was_just_unsure(ctx, name, migration.to)
        and orders.can_take_orders(ctx, name, migration.to)
        and ctx.leader.migrations.discarded.every(name, DISCARD_AGAIN, background=True)
    )


def _look(ctx: Context, name: str, host: str, peer: str | None = None) -> None:
    hold = ctx.state.resources[name].holds.get(host)
    if not (hold and hold.order) and orders.can_take_orders(ctx, name, host):
        orders.watch(ctx, name, host, peer)


def _conclude(ctx: Context, name: str, resource: Resource, migration: Migration) -> None:
    source, to = migration.source, migration.to
    definitions.follow_unseen_arrival(ctx, name)
    arrived = resource.seen_on == [to] and not _is_only_feared(ctx, name, resource, migration)
    position = ctx.record(
        facts.MigrationEnded(resource=name, source=source, to=to, arrived=arrived)
    )
    died = not resource.seen_on and not resource.orphaned
    for host in (source, to):
        hold = resource.holds.get(host)
        if hold and hold.state == "stopped" and hold.order is None:
            why = f"it is not there after its migration to {to}"
            vanished = died and host == source
            event = facts.ResourceReleased(resource=name, host=host, why=why, vanished=vanished)
            ctx.record(event, position)
    if arrived:
        plans.end_ordered_step(ctx, name, "done", cause=position)
        return
    reason = migration.error or f"the migration to {to} was cut short"
    stayed = source in resource.seen_on
    if stayed and migration.fault == "busy":
        _defer(ctx, name, reason, position)
        return
    plans.end_ordered_step(ctx, name, "failed", reason, position)
    excused = any(excuses.storage_away(ctx, name, end) for end in (source, to))
    if stayed and migration.error and migration.fault != "called-off" and not excused:
        failures.fail(ctx, name, source, "migrate", reason, cause=position)


def _is_only_feared(ctx: Context, name: str, resource: Resource, migration: Migration) -> bool:
    """A host without its storage holds a guest as failed if that might have ended there unseen."""
    failed = resource.holds[migration.to].state == "failed"
    return failed and definitions.never_arrived(ctx, name, migration)


def _defer(ctx: Context, name: str, reason: str, cause: int) -> None:
    """Its step waits again, so it takes no slot meanwhile, and `stop` and `cancel` still work."""
    own = ctx.leader.migrations
    for plan, index in ctx.state.resources[name].steps:
        step = ctx.state.plans[plan].steps[index]
        if step.state == "ordered":
            wait = min(FIRST_WAIT * 2 ** min(step.deferrals, 10), LONGEST_WAIT)
            own.waiting.add(name)
            own.try_again.start(name, wait)
            own.told_waiting.start(name, wait + A_TRY, background=True)
            deferral = facts.StepDeferred(plan=plan, step=index, resource=name, reason=reason)
            ctx.record(deferral, cause)
            message = f"{name} waits to move to {step.step.to}: {reason}"
            ctx.alert(Alert.MIGRATION_WAITING, name, message, cause)


def deferred(ctx: Context) -> frozenset[str]:
    """The resources whose migration is not to be tried again yet."""
    own = ctx.leader.migrations
    own.waiting = set(filter(own.try_again.running, own.waiting))
    return frozenset(own.waiting)


def review_waits(ctx: Context) -> None:
    state, own = ctx.state, ctx.leader.migrations
    for name in ctx.raised(Alert.MIGRATION_WAITING):
        places = state.resources[name].steps if name in state.resources else ()
        steps = (state.plans[plan].steps[index] for plan, index in places)
        step = next((each for each in steps if each.deferrals), None)
        if step is None:
            own.try_again.cancel(name)
        if step is None or not (step.state == "waiting" or own.told_waiting.running(name)):
            ctx.alert(Alert.MIGRATION_WAITING, name, None)
