"""What the latest heartbeats say of each host's health. None of it is logged."""

from reberth.events.health import HealthDuties, place_of
from reberth.events.orders import CheckHealth
from reberth.events.reports import Heartbeat
from reberth.services.controller.context import Context
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
_DEFAULTS = HealthDuties()


def take(ctx: Context, name: str, beat: Heartbeat) -> None:
    if beat.health is None:  # An older agent.
        return
    own = ctx.leader.readings
    before, own.by_host[name] = own.by_host.get(name), beat
    if before is None or (before.boot, before.storage, before.health) != (
        beat.boot,
        beat.storage,
        beat.health,
    ):
        own.changes += 1
        if beat.health.hung:
            own.with_hangs[name] = None
        else:
            own.with_hangs.pop(name, None)
        # A plain heartbeat decides nothing, and nor does the first of a host with no trouble.
        ctx.dirty |= bool(
            before or beat.storage or beat.health.hung or ctx.state.hosts[name].uplinks
        )
        ctx.dirty |= not all((beat.health.uplinks | beat.health.bridges).values())
    duties = _duties(ctx, name, ctx.state.hosts[name])
    # Where there is no slot, an agent that was told nothing does just what the defaults ask.
    assumed = beat.health.duties or (None if ctx.state.spec.storage else _DEFAULTS)
    if duties != assumed and own.told.every(name, SEND_AGAIN, duties, background=True):
        notice = CheckHealth(boot=beat.boot, incarnation=beat.incarnation, duties=duties)
        ctx.turn.notices.append((name, notice))


def _duties(ctx: Context, name: str, host: Host) -> HealthDuties:
    return HealthDuties(
        ctx.state.spec.hosts[name].uplinks,
        tuple(each for each, verdict in host.storage.items() if verdict.standing != "absent"),
        host.uplinks is not None and host.uplinks.standing == "lost",
        ctx.state.spec.settings.host_timeout if ctx.state.spec.storage else 0.0,
    )


def of(ctx: Context, name: str) -> Heartbeat | None:
    """The latest from this boot of a host that is up."""
    beat, host = ctx.leader.readings.by_host.get(name), ctx.state.hosts.get(name)
    return beat if beat and host and host.state == "up" and beat.boot == host.boot else None


def about(ctx: Context, name: str, storage: str) -> Heartbeat | None:
    """The same, unless the agent has yet to hear that this storage is now in another place."""
    beat = of(ctx, name)
    place = beat.health.places.get(storage) if beat and beat.health else None
    return beat if place in (None, place_of(ctx.state.spec.storage[storage])) else None


def changes(ctx: Context) -> int:
    return ctx.leader.readings.changes


def hosts_with_hangs(ctx: Context) -> list[str]:
    return list(ctx.leader.readings.with_hangs)
