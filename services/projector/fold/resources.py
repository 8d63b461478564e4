"""Events about resources: who may hold them, their orders and their failures."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.steps import Refusal
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.index import MIGRATION_TRIES
from reberth.services.projector.state import Hold, LastRun, Migration, Resource, Search, State

folds = Folds()


def _hold(state: State, name: str, host: str) -> Hold:
    holder = state.host(host)
    holder.holds[name] = None
    holder.left_running.pop(name, None)
    resource = state.resource(name)
    resource.pending = resource.restart_on = None
    return resource.holds.get(host) or resource.holds.setdefault(host, Hold())


def _begin_migration(state: State, name: str, source: str, to: str) -> None:
    _hold(state, name, to)
    state.hosts[to].expects[name] = None
    state.resources[name].migration = Migration(source, to)


def _settle(state: State, resource: Resource, host: str) -> None:
    """It runs here, so whatever befell it before is over."""
    if resource.migration is None:
        resource.last_host, resource.orphaned, resource.vanished_from = host, False, None
        resource.as_is, resource.displaced, resource.gave_way_to = False, False, None
        in_doubt = state.kept_generation is not None
        resource.last_run = LastRun(state.generation, state.doubt) if in_doubt else None
        if (stored := resource.definition) and stored.shut_down:
            stored.live_disks, stored.shut_down = "", False
        if resource.search and resource.search.moved:
            resource.search = None


def _look_first(state: State, name: str, why: str) -> None:
    """People move and start domains by hand, so ask around before the next start."""
    resource = state.resources[name]
    if not resource.holds and state.spec.resources[name].is_guest:
        resource.search = resource.search or Search("nearby", why)


@folds.on
def _wanted(state: State, event: facts.ResourceWanted) -> None:
    resource = state.resource(event.resource)
    still_owed = resource.is_owed_recovery and resource.wanted == "started"
    resource.displaced = event.state == "started" and (event.displaced or still_owed)
    resource.wanted, resource.wanted_why, resource.cause = event.state, event.why, event.position
    resource.wanted_by, resource.pending, resource.orphaned = event.actor, None, False
    resource.as_is, resource.shut_down_at = event.as_is, event.at if event.from_inside else 0.0
    resource.until, resource.gave_way_to = event.until, None
    if event.until:  # An operator asked for this, though the controller chose the moment.
        resource.wanted_by = event.actor or "maintenance"
    if event.state == "started":
        _look_first(state, event.resource, "it is to be started")


@folds.on
def _restart_due(state: State, event: facts.RestartDue) -> None:
    resource = state.resource(event.resource)
    resource.cause = event.position
    for hold in resource.holds.values():
        hold.verdict, hold.restart_asked = hold.verdict or "evict", bool(resource.definition)


@folds.on
def _ordered(state: State, event: facts.Ordered) -> None:
    state.generation = event.generation
    if event.op == "forget":
        return
    hold = _hold(state, event.resource, event.host)
    hold.order, hold.generation, hold.watched = event, event.generation, True
    if event.op == "migrate" and event.peer:
        _begin_migration(state, event.resource, event.host, event.peer)
    if event.op == "stop" and hold.room_for and state.resources[event.resource].should_run:
        state.resources[event.resource].gave_way_to = hold.room_for  # This is another try.
    if event.plan:
        step = state.plan(event.plan).steps[event.step]
        step.state, step.reason = "ordered", ""
        if step.step.room_for:
            state.resources[event.resource].gave_way_to = hold.room_for = step.step.room_for


@folds.on
def _order_ended(state: State, event: facts.OrderEnded) -> None:
    resource = state.resource(event.resource)
    hold = resource.holds[event.host]
    order, hold.order, hold.state, hold.failures = hold.order, None, event.state, 0
    if not (hold.verdict or (event.op, event.result) == ("stop", "failed")):
        hold.room_for = None
    if event.state == "running":
        _settle(state, resource, event.host)
    migration = resource.migration
    if migration is None or order is None:
        return
    if event.op == "migrate" and event.result == "failed":
        migration.error, migration.fault = event.message or "the migration failed", event.fault
    elif event.op == "migrate":
        migration.sent = event.result == "ok"
    elif event.op == "watch" and event.state != "unknown":
        paused = event.state == "incoming"
        if event.host == migration.source and not paused:
            migration.sealed = migration.sealed or event.position
            migration.source_rechecked |= order.peer is not None
        elif event.host == migration.to and 0 < migration.sealed < order.position:
            migration.stalled |= paused
            migration.inspected |= not paused


@folds.on
def _seen(state: State, event: facts.ResourceSeen) -> None:
    resource = state.resources[event.resource]
    known = event.host in resource.holds
    hold = _hold(state, event.resource, event.host)
    hold.watched &= known and event.generation == hold.generation
    hold.state, hold.generation, hold.failures = event.state, event.generation, event.failures
    hold.paused = event.paused
    if event.state == "running":
        _settle(state, resource, event.host)


@folds.on
def _traced(state: State, event: facts.ResourceTraced) -> None:
    resource = state.resource(event.resource)
    resource.last_host, resource.last_run = event.host, LastRun(event.generation)


@folds.on
def _released(state: State, event: facts.ResourceReleased) -> None:
    resource = state.resource(event.resource)
    room_for = resource.holds.pop(event.host).room_for
    if room_for and (failure := resource.failures.get(event.host, {}).get("stop")):
        # They were spared, so a later failure is the first in a row, and gets all its retries.
        resource.failures[event.host]["stop"] = replace(failure, streak=0)
    del state.host(event.host).holds[event.resource]
    resource.cause = event.position
    if not resource.holds:
        resource.forget_failed_migrations()
    if event.shut_down and resource.definition and not resource.seen_on:
        resource.definition.shut_down = True
    if event.vanished and not resource.seen_on:
        resource.vanished_from = event.host
        resource.search = resource.search or Search("nearby", f"it vanished from {event.host}")
    _look_first(state, event.resource, f"it left {event.host}")


@folds.on
def _search_began(state: State, event: facts.SearchBegan) -> None:
    state.resource(event.resource).search = Search(
        event.reach, event.why, moved=event.reach == "everywhere", since=event.at
    )


@folds.on
def _search_ended(state: State, event: facts.SearchEnded) -> None:
    for resource in map(state.resource, event.resources):
        resource.search = resource.pending = None


@folds.on
def _migration_found(state: State, event: facts.MigrationFound) -> None:
    _begin_migration(state, event.resource, event.source, event.to)


@folds.on
def _migration_ended(state: State, event: facts.MigrationEnded) -> None:
    resource = state.resource(event.resource)
    migration, resource.migration, resource.cause = resource.migration, None, event.position
    del state.host(event.to).expects[event.resource]
    if event.arrived:
        resource.forget_failed_migrations()
    elif migration and migration.error:
        _count_failed_migration(resource, migration)
    if event.arrived or resource.seen_on != [event.to]:
        for host in resource.seen_on:
            _settle(state, resource, host)


def _count_failed_migration(resource: Resource, migration: Migration) -> None:
    """Only a failure that may be the destination's rules that host out."""
    if migration.fault is None:
        resource.missed.append(migration.to)
    resource.refusals += migration.fault == "source"
    if migration.fault == "not-converging" or resource.refusals >= MIGRATION_TRIES:
        resource.not_live = resource.not_live or migration.error or ""


@folds.on
def _op_failed(state: State, event: facts.OpFailed) -> None:
    resource = state.resource(event.resource)
    resource.failures.setdefault(event.host, {})[event.op] = event
    resource.cause, resource.vanished_from = event.position, None
    hold = resource.holds.get(event.host)
    if hold is None:
        return
    hold.failures += event.op == "monitor" and not event.posted
    is_guest = state.spec.resources[event.resource].is_guest
    if event.action == "block" or event.action == "fence":
        hold.verdict = event.action
    elif event.storage_lost and event.action == "restart" and is_guest:
        pass  # Only another discard could help. A plain stop would cost its memory for nothing.
    elif event.op == "stop" or event.action not in ("ignore", "retry"):
        hold.verdict = hold.verdict or "evict"


@folds.on
def _failures_cleared(state: State, event: facts.FailuresCleared) -> None:
    resource = state.resource(event.resource)
    failure = resource.failures[event.host].pop(event.op)
    if not resource.failures[event.host]:
        del resource.failures[event.host]
    resource.cause, resource.pending = event.position, None
    if event.op == "migrate":
        resource.forget_failed_migrations()
    if hold := resource.holds.get(event.host):
        hold.watched = False  # Probe it again.
        if hold.verdict == failure.action:
            hold.verdict = None


@folds.on
def _failures_forgiven(state: State, event: facts.FailuresForgiven) -> None:
    resource = state.resource(event.resource)
    resource.cause, resource.pending = event.position, None
    for host, op in event.failures:
        failure = resource.failures[host][op]
        resource.failures[host][op] = replace(failure, action="retry", fenced=failure.cost_a_fence)
    _look_first(state, event.resource, "it is to be tried again")


@folds.on
def _restart_allowed(state: State, event: facts.RestartAllowed) -> None:
    state.resource(event.resource).restart_on = event.host


@folds.on
def _pending(state: State, event: facts.ResourcePending) -> None:
    state.resource(event.resource).pending = Refusal(event.code, event.reason)


@folds.on
def _reach_set(state: State, event: facts.ReachSet) -> None:
    state.resource(event.resource).lacks = event.lacks
