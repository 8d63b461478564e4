"""`drain --stop-pinned`: what cannot leave a host is stopped until the host is open again."""

from collections.abc import Iterable

from reberth.events import facts
from reberth.events.steps import Unplaced
from reberth.services.controller.context import Context
from reberth.services.projector.state import Plan, State


def stoppable(state: State, left: Iterable[Unplaced]) -> tuple[str, ...]:
    """Not what is ignored, blocked or running twice, nor what is on a silent host."""

    def can_stop(name: str) -> bool:
        resource = state.resources.get(name)
        if resource is None or resource.wanted != "started" or len(resource.holds) != 1:
            return False
        ((host, hold),) = resource.holds.items()
        return state.hosts[host].state == "up" and hold.verdict not in ("block", "fence")

    return tuple(each.resource for each in left if can_stop(each.resource))


def stop(ctx: Context, plan: Plan, left: Iterable[Unplaced]) -> bool:
    """Stop what the operator was told of, and what has since proved unable to migrate.

    The rest runs on: a destination that is away for a moment must not cost a whole host's guests.
    """
    state = ctx.state
    if plan.may_stop is None:
        return False
    names = [
        name
        for name in stoppable(state, left)
        if name in plan.may_stop or state.resources[name].not_live
    ]
    for name in names:
        (host,) = state.resources[name].holds
        why = f"it cannot leave {host}, and starts again at `reberth undrain {host}`"
        stopped = facts.ResourceWanted(resource=name, state="stopped", why=why, until="undrain")
        ctx.record(stopped, plan.position)
    return bool(names)


def stopped_for(ctx: Context, host: str) -> tuple[str, ...]:
    return tuple(
        name
        for name, until in ctx.index.stopped_until.items()
        if until == "undrain" and ctx.state.resources[name].last_host == host
    )


def resume(ctx: Context) -> None:
    """Once its host is open. If that host is gone, proven off or dark, any other will do."""
    for name in [name for name, until in ctx.index.stopped_until.items() if until == "undrain"]:
        resource = ctx.state.resources[name]
        host = ctx.state.hosts.get(resource.last_host or "")
        settled = host and (host.state == "fenced" or (host.state == "up" and not host.returned))
        if host is None or (host.service == "open" and (settled or host.drained)):
            why = f"the maintenance of {resource.last_host} is over"
            ctx.record(facts.ResourceWanted(resource=name, state="started", why=why))
