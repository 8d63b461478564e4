"""Makes what a watchdog's proof rests on outlast a loss of log (safety rule 14).

A revocation, or wider terms, take effect only once half of the other hosts have that position
of the log on disk. So if more than half remember nothing that Redis has lost, no such event was.
"""

from bisect import bisect_left
from math import inf

from reberth.events import facts
from reberth.events.orders import Remember
from reberth.services.controller.context import Context
from reberth.services.controller.hosts import log_loss
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
VOUCHING = 30.0


def heard(ctx: Context, name: str, remembered: int | None) -> None:
    own, signs = ctx.leader.remembering, ctx.liveness.by_host[name]
    position = inf if remembered is None else remembered  # That agent never vouches either.
    if signs.remembered != position:
        signs.remembered, own.positions = position, None
        ctx.dirty |= bool(own.waiting or own.unsure)
    _tell(ctx, name)


def _tell(ctx: Context, name: str) -> None:
    own, host = ctx.leader.remembering, ctx.state.hosts[name]
    remembered, token = ctx.liveness.by_host[name].remembered, (host.incarnation, own.wanted)
    behind = remembered is not None and remembered < own.wanted
    if behind and own.told.every(name, SEND_AGAIN, token):
        notice = Remember(boot=host.boot, incarnation=host.incarnation, position=ctx.state.position)
        ctx.turn.notices.append((name, notice))


def may_ask(ctx: Context, name: str) -> bool:
    """A host that remembers more can no longer vouch, so the unsure get their chance first."""
    timer, doubt = ctx.leader.remembering.vouching, ctx.state.doubt
    return not doubt or timer.elapsed(name, VOUCHING, doubt)


def is_remembered(ctx: Context, name: str, position: int) -> bool:
    """By enough hosts other than this one. If not, it is seen to, and the host is reconsidered."""
    own = ctx.leader.remembering
    if _has_quorum(ctx, name, position):
        return True
    own.waiting[name] = position
    if position > own.wanted:
        own.wanted, own.untold = position, True
    return False


def _has_quorum(ctx: Context, name: str, position: int) -> bool:
    own, by_host = ctx.leader.remembering, ctx.liveness.by_host
    if own.positions is None or len(own.positions) != len(by_host):
        own.positions = sorted(each.remembered or 0 for each in by_host.values())
    having = len(own.positions) - bisect_left(own.positions, position)
    itself = (by_host[name].remembered or 0) >= position
    others = len(ctx.state.hosts) - 1
    if not others or 2 * (having - itself) < others:
        return not others
    # A loss could hide a return that has no witness yet, so some other host has to know too.
    return any(
        other != name
        and (signs.remembered or 0) >= position
        and not ctx.state.hosts[other].returned
        for other, signs in by_host.items()
    )


def note_host(ctx: Context, name: str, host: Host) -> None:
    own = ctx.leader.remembering
    if host.unsure is not None:
        own.unsure[name] = None
    if host.watchdog_armed:  # An agent that has never been told anything cannot vouch.
        own.wanted = own.wanted or 1


def decide(ctx: Context) -> None:
    own, hosts = ctx.leader.remembering, ctx.state.hosts
    if own.untold:
        own.untold = False
        for name in ctx.liveness.beating:
            _tell(ctx, name)
    for name, position in list(own.waiting.items()):
        if name not in hosts or _has_quorum(ctx, name, position):
            del own.waiting[name]
            ctx.reconsider(name)
    own.unsure = {n: None for n in own.unsure if n in hosts and hosts[n].unsure is not None}
    if own.unsure:
        _review_unsure(ctx)


def _review_unsure(ctx: Context) -> None:
    own, hosts = ctx.leader.remembering, ctx.state.hosts
    answers = {
        name: signs.remembered
        for name, signs in ctx.liveness.by_host.items()
        if signs.remembered is not None and log_loss.has_answered(ctx, name)
    }
    away = {name for name in hosts if log_loss.was_away_throughout(ctx, name)}
    awaited = {
        name
        for name, host in hosts.items()
        if (host.alive or log_loss.awaits(ctx, name)) and name not in answers
    }
    vouchers = {}
    for kept in {hosts[name].unsure or 0 for name in own.unsure}:
        knowing = {name for name, position in answers.items() if 0 < position <= kept}
        vouchers[kept] = knowing | away if len(knowing) == len(answers) else knowing
    sure, others = [], len(hosts) - 1
    for name in own.unsure:
        host = hosts[name]
        vouching = vouchers[host.unsure or 0]
        count = len(vouching) - (name in vouching)
        # A host that still runs cannot have been counted as off, and has told its own terms.
        if 2 * count > others or not others or (name in answers and not host.machine.quarantined):
            sure.append(name)
        elif name in answers and not (host.unsure and 2 * (count + len(awaited)) > others):
            if name not in own.unvouched:
                ctx.reconsider(name)
            own.unvouched[name] = host.boot
    if sure:
        ctx.record(facts.HostsVouchedFor(hosts=tuple(sure)), ctx.state.doubt)


def cannot_be_vouched_for(ctx: Context, name: str, host: Host) -> bool:
    own = ctx.leader.remembering
    if host.unsure is None or own.unvouched.get(name) != host.boot:
        own.unvouched.pop(name, None)
    return name in own.unvouched
