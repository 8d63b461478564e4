"""Alerts about standing conditions."""

from dataclasses import dataclass, field

from reberth.events.facts import OpFailed
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.projector.state import Host, Resource

_PASSING = ("backing-off", "awaiting-hosts", "history-doubted")


@dataclass
class _Pending:
    names: dict[str, None] = field(default_factory=dict)
    changed: bool = True


def review_host(ctx: Context, name: str, host: Host) -> None:
    blind = host.machine.blind if host.state == "up" else {}
    causes = "; ".join(f"{driver}: {why}" for driver, why in blind.items())
    unreachable = f"{name} cannot reach a driver, so what runs there is unknown ({causes})"
    ctx.alert("driver-unreachable", name, unreachable if blind else None)
    by_domain = ctx.index.by_domain
    hazards = [
        f"{domain} has {listing(found)}"
        for domain, found in host.machine.hazards.items()
        if domain in by_domain
    ]
    unsafe = f"after a reboot {name} could start a second copy unasked: {listing(hazards)}"
    ctx.alert("unsafe-domain", name, unsafe if hazards else None)


def review_resource(ctx: Context, name: str) -> None:
    resource = ctx.state.resources.get(name) or Resource()
    pending = ctx.memo(_Pending)
    stuck = resource.pending is not None and resource.pending.code not in _PASSING
    if stuck != (name in pending.names):
        pending.changed = True
        if stuck:
            pending.names[name] = None
        else:
            del pending.names[name]
    paused = [host for host, hold in resource.holds.items() if hold.paused]
    if paused or ctx.state.alerts:
        message = (
            f"{name} is paused on {listing(paused)}, as a disk is full or failing. "
            "It keeps its memory, and resumes once it can write again"
        )
        ctx.alert("guest-paused", name, message if paused else None)
    if resource.duplicated or resource.failures or ctx.state.alerts:
        _review_copies(ctx, name, resource)
        _review_failures(ctx, name, resource)


def _review_copies(ctx: Context, name: str, resource: Resource) -> None:
    if not resource.duplicated:
        ctx.timers.cancel(("resource", name, "copies"))
        ctx.alert("duplicate", name, None)
        return
    # The two ends of a migration by hand do not report in the same instant.
    if ctx.timers.elapsed(("resource", name, "copies"), 2 * ctx.state.spec.settings.heartbeat):
        ours, *others = resource.seen_on
        message = (
            f"{name} runs twice: the pool's copy is on {ours}; destroy the one on {listing(others)}"
        )
        ctx.alert("duplicate", name, message)


def _review_failures(ctx: Context, name: str, resource: Resource) -> None:
    blocking = [
        failure
        for failure in resource.all_failures()
        if failure.action == "block"
        and failure.host in resource.holds
        and resource.holds[failure.host].verdict == "block"
    ]
    halted = resource.halted if resource.wanted == "started" else None
    blocked = _until_cleanup(next(iter(blocking), None))
    if halted and halted.unsafe:
        blocked, halted = _until_safe(ctx, resource, halted), None
    ctx.alert("resource-blocked", name, blocked, resource.cause)
    ctx.alert("resource-halted", name, _until_cleanup(halted), resource.cause)


def _until_cleanup(failure: OpFailed | None) -> str | None:
    if failure is None:
        return None
    name = failure.resource
    return f"{name}: {failure.rung}. Mend it, then run `reberth cleanup {name}`"


def _until_safe(ctx: Context, resource: Resource, failure: OpFailed) -> str:
    name, last = failure.resource, ctx.state.hosts.get(resource.last_host or "")
    awaited = f"{resource.last_host} is back, or once " if last and last.state != "up" else ""
    return (
        f"{name} is not started, as that could lose data: {failure.message}. It starts once "
        f"{awaited}you apply XML that is right. `reberth start {name} --as-is` starts it regardless"
    )


def review_pool(ctx: Context) -> None:
    pending = ctx.memo(_Pending)
    if pending.changed:
        pending.changed = False
        message = (
            f"{counted(len(pending.names), 'resource')} should run and cannot: "
            f"{listing(pending.names)}. `reberth why NAME` says why"
        )
        ctx.alert("resources-pending", "", message if pending.names else None)
    problems = ctx.liveness.server_problems
    ctx.alert("unfit-server", "", "; ".join(problems) if problems else None)
