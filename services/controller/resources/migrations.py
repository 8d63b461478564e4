"""Finds out where a guest is after a migration, whatever was reported (safety rule 9).

First the source is sealed: it accepts a later generation with no job running, or is proven off.
Only after that does a look at the destination say anything.
"""

from reberth.events import facts
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans
from reberth.services.controller.guests import definitions
from reberth.services.controller.resources import failures
from reberth.services.projector.state import Migration, Resource

DISCARD_AGAIN = 10.0


def resolve(ctx: Context, name: str, resource: Resource, migration: Migration) -> None:
    if is_resolved(ctx, resource, migration):
        # The destination gets the guest's snapshots from the pool, so the pool needs the latest.
        if not definitions.is_being_fetched(ctx, name):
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
        left = migration.source not in resource.seen_on
        _look(ctx, name, migration.to, migration.source if left else None)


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
    arrived = resource.seen_on == [to]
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
    plans.end_ordered_step(ctx, name, "failed", reason, position)
    if migration.error and source in resource.seen_on:
        failures.fail(ctx, name, source, "migrate", reason, cause=position)
