"""A guest that its host's own shutdown has stopped is started elsewhere."""

from reberth.events import facts
from reberth.services.controller.context import Context
from reberth.services.projector.state import Resource

JUST_BEFORE = 120.0  # The agent may be told of a shutdown later than the guests are.


def begin(ctx: Context, host: str) -> None:
    """From here on `scheduling/drain.py` moves away what can be moved."""
    ctx.record(facts.HostShuttingDown(host=host))
    _restart_stopped(ctx, host, JUST_BEFORE)


def boot_ended(ctx: Context, host: str) -> None:
    """An agent that said goodbye, on a host that then went off, was stopped by a shutdown."""
    if ctx.state.hosts[host].agent_left:
        silence = ctx.now.monotonic - ctx.liveness.by_host[host].silent_since
        _restart_stopped(ctx, host, silence + JUST_BEFORE)


def review_resource(ctx: Context, name: str, resource: Resource) -> None:
    host = ctx.state.hosts.get(resource.last_host or "")
    if host and host.shutting_down and ctx.age(resource.shut_down_at) < JUST_BEFORE:
        _restart(ctx, name, resource)


def _restart_stopped(ctx: Context, host: str, within: float) -> None:
    for name, resource in ctx.state.resources.items():
        if resource.last_host == host and ctx.age(resource.shut_down_at) < within:
            _restart(ctx, name, resource)


def _restart(ctx: Context, name: str, resource: Resource) -> None:
    if resource.shut_down_at and ctx.state.spec.resources[name].ha != "none":
        why = f"it was stopped by the shutdown of {resource.last_host}"
        wanted = facts.ResourceWanted(resource=name, state="started", why=why, displaced=True)
        ctx.record(wanted, resource.cause)
