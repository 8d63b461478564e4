"""Keeps what the leader listens for in step with what the pool declares."""

from reberth.events.alerts import ABOUT_HOSTS
from reberth.events.orders import Survey
from reberth.services.controller.context import Context


def follow(ctx: Context) -> None:
    known = ctx.leader.membership
    old, new = known.spec, ctx.state.spec
    if old is new:
        return
    known.spec = new
    for name in old.hosts:
        if name not in new.hosts:
            _dismiss(ctx, name)
    # An inventory shows who still monitors a removed resource.
    removed = (
        old.resources is not new.resources and not old.resources.keys() <= new.resources.keys()
    )
    retimed = old.settings.heartbeat != new.settings.heartbeat
    for name in new.hosts:
        if name not in ctx.liveness.by_host:
            host = ctx.state.hosts[name]
            ctx.liveness.listen(name, ctx.now.monotonic, host.silent_for, host.last_report)
            ctx.liveness.undeclared.pop(name, None)
        elif not removed and not retimed:
            continue
        ctx.turn.notices.append((name, Survey(full=True, heartbeat=new.settings.heartbeat)))
        if retimed:  # Until it has the new interval, its silence means nothing.
            ctx.liveness.restart_silence(name, ctx.now.monotonic).trusted = False
    if old.resources is not new.resources:
        for name, host in ctx.state.hosts.items():
            if host.machine.hazards:
                ctx.reconsider(name)


def _dismiss(ctx: Context, name: str) -> None:
    ctx.liveness.forget(name)
    for code in ABOUT_HOSTS:
        ctx.alert(code, name, None)
