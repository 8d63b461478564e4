"""Lets the pool do without a host that is away for repair, after a loss of log (safety rule 8).

The lost events might hold that host's return, and a start on it. So a host that was off gets no
work until another host's agent has noted a position of the log from after its return. If every
host that was alive still has a position from before the loss, no host can have come back to work.

An agent keeps that position only in memory. One that has restarted says 0, and cannot vouch.
"""

from collections.abc import Container

from reberth.events import facts
from reberth.events.orders import Witness
from reberth.services.controller.context import Context
from reberth.services.projector.state import Host, State

SEND_AGAIN = 2.0
ASKED = 3  # Of the other hosts. One answer is enough.


def are_needed(state: State) -> bool:
    """Some earlier part of the log has a host as off, and a loss could take us back to it."""
    return state.removed_proven or any(host.proof for host in state.hosts.values())


def _can_witness(host: Host) -> bool:
    """An agent that has said goodbye cannot vouch later, so it need not know."""
    return host.alive and not (host.returned or host.agent_left)


def removes_the_last(state: State, removed: Container[str]) -> bool:
    """Its agent would live on and vouch, while a return found nobody to tell."""
    able = [name for name, host in state.hosts.items() if _can_witness(host)]
    return bool(able) and all(name in removed for name in able) and are_needed(state)


def heard(ctx: Context, name: str, witnessed: int | None) -> None:
    signs = ctx.liveness.by_host[name]
    if signs.witnessed != witnessed:
        signs.witnessed, ctx.dirty = witnessed, True
    if witnessed == 0:
        _tell(ctx, name)


def _tell(ctx: Context, name: str, news: int = 0) -> None:
    host = ctx.state.hosts[name]
    token = host.boot, host.incarnation, news
    if not ctx.state.doubt and ctx.leader.witnesses.told.every(
        name, SEND_AGAIN, token, background=True
    ):
        notice = Witness(boot=host.boot, incarnation=host.incarnation, position=ctx.state.position)
        ctx.turn.notices.append((name, notice))


def note_host(ctx: Context, name: str, host: Host) -> None:
    if host.returned:
        ctx.leader.witnesses.returned[name] = None


def decide(ctx: Context) -> None:
    own, hosts = ctx.leader.witnesses, ctx.state.hosts
    own.none_heard = False
    for name in list(own.returned):
        if name not in hosts or not (hosts[name].returned and hosts[name].alive):
            del own.returned[name]
        elif not ctx.state.doubt:
            _seek_witness(ctx, name, hosts[name].returned)


def _seek_witness(ctx: Context, name: str, returned: int) -> None:
    others = [each for each, host in ctx.state.hosts.items() if _can_witness(host)]
    heard = [each for each in others if ctx.liveness.hears(each)]
    witness = next((each for each in heard if _cannot_deny(ctx, each, returned)), None)
    if witness or not others:
        ctx.record(facts.ReturnWitnessed(host=name, by=witness), returned)
        return
    ctx.leader.witnesses.none_heard |= not heard
    latest = max(
        ctx.state.hosts[each].returned
        for each in ctx.leader.witnesses.returned
        if each in ctx.state.hosts
    )
    for each in heard[:ASKED]:
        _tell(ctx, each, latest)


def _cannot_deny(ctx: Context, name: str, position: int) -> bool:
    """A host that notes no positions never vouches, which is as good as knowing."""
    witnessed = ctx.liveness.by_host[name].witnessed
    return witnessed is None or not ctx.state.hosts[name].boot or witnessed >= position


def under_way(ctx: Context) -> bool:
    """A host is about to take work again."""
    own = ctx.leader.witnesses
    return bool(own.returned) and not (own.none_heard or ctx.state.doubt)


def is_awaited(ctx: Context, name: str) -> bool:
    """A return waits for this host to be heard or proven off."""
    host = ctx.state.hosts[name]
    return ctx.leader.witnesses.none_heard and host.state == "lost" and _can_witness(host)


def all_vouch(ctx: Context, survey: int) -> bool:
    """Every host that was alive has answered this survey, and knows of nothing that was lost."""
    witnesses = {name: host for name, host in ctx.state.hosts.items() if host.vouches_for}
    return bool(witnesses) and all(
        signs.surveyed >= survey and 0 < (signs.witnessed or 0) <= host.vouches_for
        for name, host in witnesses.items()
        for signs in [ctx.liveness.by_host[name]]
    )
