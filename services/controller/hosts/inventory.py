"""Brings the log into line with what an agent sees. Where they differ, the agent wins."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.reports import Domain, Inventory, Seen
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, results
from reberth.services.controller.guests import lost_moves, start_gate
from reberth.services.controller.health import excuses
from reberth.services.controller.resources import failures
from reberth.services.domains.identity import Identity
from reberth.services.projector.state import Hold

MOST_AT_ONCE = 1000  # Failed monitors that one report may add to the log.
_ABSENT = Seen("stopped")


def take(ctx: Context, name: str, inventory: Inventory) -> None:
    host, specs = ctx.state.hosts[name], ctx.state.spec.resources
    known = dict(inventory.resources)
    ctx.liveness.by_host[name].forget_pending = any(
        each not in specs and seen.state != "stopped" and (seen.op, seen.result) != ("forget", "ok")
        for each, seen in known.items()
    )
    _record_machine(ctx, name, inventory)
    for domain, other in inventory.others.items():
        if guest := ctx.index.guest(domain, Identity(other.uuid, other.disk)):
            known[guest] = stray(other)
    for each in host.holds:
        if each not in known and specs[each].driver not in inventory.machine.unseen:
            known[each] = _ABSENT
    for each, seen in known.items():
        reconcile(ctx, name, each, seen)


def stray(domain: Domain) -> Seen:
    return Seen("incoming" if domain.incoming else "running")


def _record_machine(ctx: Context, name: str, inventory: Inventory) -> None:
    host = ctx.state.hosts[name]
    # A removed domain is not among the others until the agent has let go of it.
    now = (host.others if ctx.liveness.by_host[name].forget_pending else {}) | inventory.others
    others = {
        domain: now.get(domain)
        for domain in {**host.others, **now}
        if host.others.get(domain) != now.get(domain)
    }
    generation = max((seen.generation for seen in inventory.resources.values()), default=0)
    event = facts.HostInventoried(
        host=name,
        machine=None if inventory.machine == host.machine else inventory.machine,
        others=others,
        generation=generation if generation > ctx.state.generation else 0,
        left_running=tuple(
            each
            for each, seen in inventory.resources.items()
            if seen.state != "stopped" and ctx.state.has_lost(seen.generation)
            if each not in ctx.state.resources and each not in host.left_running
        ),
    )
    for each in sorted(host.machine.unreadable_secrets | inventory.machine.unreadable_secrets):
        if event.machine and each in ctx.state.resources:
            ctx.undecided.resources[each] = None
    if event.machine or event.others or event.generation or event.left_running:
        ctx.record(event)


def reconcile(ctx: Context, host: str, name: str, seen: Seen) -> None:
    resource = ctx.state.resources.get(name)
    if resource is None:
        if seen.op != "forget":
            orders.forget(ctx, name, host)
        return
    start_gate.note_permit(ctx, host, name, seen.startable)
    lost_moves.trace(ctx, host, name, seen)
    hold = resource.holds.get(host)
    if hold and hold.order and not results.take(ctx, hold.order, seen):
        return
    let_go = seen.op == "forget"  # Whatever its state says, nobody has looked at it since.
    if let_go or lost_moves.vanished_on_the_way(ctx, name, seen) or (seen.op and not seen.result):
        _busy_unasked(ctx, host, name, seen)
    elif hold := resource.holds.get(host):
        _seen_by_holder(ctx, host, name, hold, seen)
    elif _may_be_here(ctx, host, name, seen):
        _record_seen(ctx, host, name, seen)


def _may_be_here(ctx: Context, host: str, name: str, seen: Seen) -> bool:
    if seen.state != "unknown":
        return seen.state != "stopped"
    spec = ctx.state.spec.resources[name]
    unsettled = spec.is_guest or seen.result == "interrupted"  # Such a start may still succeed.
    if unsettled and spec.driver not in ctx.state.hosts[host].machine.unseen:
        return True  # No search waits for this host, and it cannot rule the resource out.
    # A probe that could not tell. A hypervisor that cannot be reached holds up the search itself.
    probed = bool(ctx.state.resources[name].search or ctx.state.doubt)
    return probed and not spec.is_guest


def _busy_unasked(ctx: Context, host: str, name: str, seen: Seen) -> None:
    """The agent's latest order is one that the log has lost, or has given up on."""
    resource = ctx.state.resources[name]
    hold = resource.holds.get(host)
    if hold is None or (hold.state, hold.generation) != ("unknown", seen.generation):
        _record_seen(ctx, host, name, replace(seen, state="unknown"))
    if seen.op == "migrate" and seen.peer in ctx.state.hosts and resource.migration is None:
        ctx.record(facts.MigrationFound(resource=name, source=host, to=seen.peer))


def _seen_by_holder(ctx: Context, host: str, name: str, hold: Hold, seen: Seen) -> None:
    resource = ctx.state.resources[name]
    # One report can tell both that a start succeeded and that the guest has left since.
    left = seen.cause not in (None, "crashed") and not (hold.verdict or resource.migration)
    if left or (seen.generation, seen.state, seen.paused) != (
        hold.generation,
        hold.state,
        hold.paused,
    ):
        if seen.state == "stopped" and seen.cause != "crashed" and not resource.migration:
            results.gone(ctx, host, name, seen)
            return
        counted = hold.failures if seen.generation == hold.generation else seen.failures
        _record_seen(ctx, host, name, replace(seen, failures=counted))
    if resource.migration or resource.duplicated:
        return
    excuses.monitors_failed(ctx, name, host, hold, seen)
    if hold.failures < seen.failures - MOST_AT_ONCE and failures.counts(resource, hold):
        _record_seen(ctx, host, name, replace(seen, failures=seen.failures - MOST_AT_ONCE))
    while hold.failures < seen.failures and failures.counts(resource, hold):
        failures.fail(ctx, name, host, "monitor", seen.message, seen.severity)
    untended = resource.wanted == "ignored" or not ctx.state.armed
    if untended and seen.state == "stopped":
        ctx.record(facts.ResourceReleased(resource=name, host=host, why="it is not running"))


def _record_seen(ctx: Context, host: str, name: str, seen: Seen) -> None:
    event = facts.ResourceSeen(
        resource=name,
        host=host,
        state=seen.state,
        generation=seen.generation,
        failures=seen.failures,
        paused=seen.paused,
    )
    position = ctx.record(event)
    if seen.state not in ("unknown", "incoming"):
        orders.may_ask_again(ctx, name, host)
    if seen.state == "running":
        results.found_running(ctx, host, name, position)


def adopt_strays(ctx: Context, declared: list[str]) -> None:
    """Newly declared domains may be running already, reported as nobody's."""
    new = set(declared)
    for name, host in ctx.state.hosts.items():
        for domain, other in host.others.items():
            if (
                guest := ctx.index.guest(domain, Identity(other.uuid, other.disk))
            ) and guest in new:
                reconcile(ctx, name, guest, stray(other))
