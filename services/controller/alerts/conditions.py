"""Alerts about standing conditions."""

from reberth.events.alerts import Alert
from reberth.events.facts import OpFailed
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.projector import health
from reberth.services.projector.state import Host, Resource

_PASSING = ("backing-off", "awaiting-hosts", "history-doubted")


def review_host(ctx: Context, name: str, host: Host) -> None:
    blind = host.machine.blind if host.state == "up" and not host.machine.quarantined else {}
    causes = "; ".join(f"{driver}: {why}" for driver, why in blind.items())
    unreachable = f"{name} cannot use a driver, so nothing starts or stops there ({causes})"
    ctx.alert(Alert.DRIVER_UNREACHABLE, name, unreachable if blind else None)
    by_domain = ctx.index.by_domain
    hazards = [
        f"{domain} has {listing(found)}"
        for domain, found in host.machine.hazards.items()
        if domain in by_domain
    ]
    unsafe = f"after a reboot {name} could start a second copy unasked: {listing(hazards)}"
    ctx.alert(Alert.UNSAFE_DOMAIN, name, unsafe if hazards else None)


def review_resource(ctx: Context, name: str) -> None:
    resource = ctx.state.resources.get(name) or Resource()
    own = ctx.leader.conditions
    stuck = resource.pending is not None and resource.pending.code not in _PASSING
    if stuck != (name in own.pending):
        own.pending_changed = True
        if stuck:
            own.pending[name] = None
        else:
            del own.pending[name]
    paused = [host for host, hold in resource.holds.items() if hold.paused]
    paused = [host for host in paused if not health.missed(ctx.state, name, host)]  # Said once.
    if paused or ctx.state.alerts:
        message = (
            f"{name} is paused on {listing(paused)}, as a disk is full or failing. "
            "It keeps its memory, and resumes once it can write again"
        )
        ctx.alert(Alert.GUEST_PAUSED, name, message if paused else None)
    _review_secrets(ctx, name, resource)
    if resource.duplicated or resource.failures or ctx.state.alerts:
        _review_copies(ctx, name, resource)
        _review_failures(ctx, name, resource)


def _review_secrets(ctx: Context, name: str, resource: Resource) -> None:
    machines = (ctx.state.hosts[host].machine for host in resource.holds)
    why = next(filter(None, (each.unreadable_secrets.get(name) for each in machines)), None)
    if why or ctx.state.alerts:
        message = f"{name} is neither monitored nor stopped until its secret can be read: {why}"
        ctx.alert(Alert.SECRET_UNREADABLE, name, message if why else None)


def _review_copies(ctx: Context, name: str, resource: Resource) -> None:
    if not resource.duplicated:
        ctx.leader.conditions.copies.cancel(name)
        ctx.alert(Alert.DUPLICATE, name, None)
        return
    # The two ends of a migration by hand do not report in the same instant.
    if ctx.leader.conditions.copies.elapsed(name, 2 * ctx.state.spec.settings.heartbeat):
        ours, *others = resource.seen_on
        message = (
            f"{name} runs twice: the pool's copy is on {ours}; destroy the one on {listing(others)}"
        )
        ctx.alert(Alert.DUPLICATE, name, message)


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
    ctx.alert(Alert.RESOURCE_BLOCKED, name, blocked, resource.cause)
    ctx.alert(Alert.RESOURCE_HALTED, name, _until_cleanup(halted), resource.cause)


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
    own = ctx.leader.conditions
    if own.pending_changed:
        own.pending_changed = False
        message = (
            f"{counted(len(own.pending), 'resource')} should run and cannot: "
            f"{listing(own.pending)}. `reberth why NAME` says why"
        )
        ctx.alert(Alert.RESOURCES_PENDING, "", message if own.pending else None)
