"""When an operator stops a resource, what starts `after` it is stopped first."""

from reberth.events import facts
from reberth.services.controller.context import Context
from reberth.services.controller.site import deadline
from reberth.services.projector.state import Resource, State


def is_withdrawn(state: State, name: str) -> bool:
    """An operator has stopped it, or something that it needs is stopping for that reason."""
    resource = state.resources[name]
    if resource.wanted != "started":
        return resource.wanted == "stopped" and resource.wanted_by is not None
    after = state.spec.resources[name].after
    return any(state.resources[each].holds and is_withdrawn(state, each) for each in after)


def of(ctx: Context, name: str) -> list[str]:
    own, specs = ctx.leader.dependents, ctx.state.spec.resources
    if own.basis is not specs:
        own.basis, own.of = specs, {}
        for dependent, spec in specs.items():
            for needed in spec.after:
                own.of.setdefault(needed, []).append(dependent)
    return own.of.get(name, [])


def stop_first(ctx: Context, name: str) -> bool:
    """Have its dependents stopped, and say whether its own stop still has to wait for one."""
    dependents = of(ctx, name)
    if not dependents or not is_withdrawn(ctx.state, name):
        return False
    running = [
        each
        for each in dependents
        if _can_be_stopped(ctx, ctx.state.resources[each]) and not deadline.is_overdue(ctx, each)
    ]
    for each in running:
        resource = ctx.state.resources[each]
        if not all(map(resource.must_stop, resource.holds.values())):
            ctx.record(facts.RestartDue(resource=each), ctx.state.resources[name].cause)
    return bool(running)


def _can_be_stopped(ctx: Context, resource: Resource) -> bool:
    """One that cannot must not keep the other running for ever."""
    if resource.wanted == "ignored" or resource.duplicated or not resource.holds:
        return False
    return all(
        ctx.state.hosts[host].state == "up"
        and hold.verdict not in ("block", "fence")
        and not (hold.verdict and "stop" in resource.failures.get(host, ()))
        for host, hold in resource.holds.items()
    )


def changed(ctx: Context, name: str) -> None:
    """What it needs may have been waiting for it."""
    for needed in ctx.state.spec.resources[name].after:
        if ctx.state.resources[needed].holds and is_withdrawn(ctx.state, needed):
            ctx.undecided.resources[needed], ctx.dirty = None, True
