"""After Redis may have lost its tail, nothing gets a new holder for a while (safety rule 8)."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.support.text import listing
from reberth.services.controller.context import Context
from reberth.services.controller.hosts import witnesses
from reberth.services.controller.leader_state import LogLoss
from reberth.services.controller.resources import locate
from reberth.services.controller.site import quorum
from reberth.services.controller.timers import POOL
from reberth.services.controller.turn import Elected


def take_over(ctx: Context, elected: Elected) -> None:
    doubtful, kept = may_be_lost(ctx.state.server, elected), ctx.state.position
    position = ctx.record(
        facts.LeaderElected(leader=elected.leader, server=elected.server, last_led=elected.last_led)
    )
    if doubtful:
        reason = "Redis has restarted or changed primary"
        ctx.record(facts.HistoryDoubted(reason=reason, kept=kept), position)


def may_be_lost(server: str, elected: Elected) -> bool:
    return server not in ("", elected.server) and not elected.intact


def check_position(ctx: Context, host: str, position: int) -> None:
    """An agent repeats its position until its next order, and that is no further loss."""
    signs = ctx.liveness.by_host[host]
    repeated, signs.acted_on = position == signs.acted_on, position
    if position > ctx.state.position and not repeated and not ctx.state.doubt:
        reason = f"{host} has acted on position {position}, which the log no longer has"
        ctx.record(facts.HistoryDoubted(reason=reason))


def stopped_in_place(ctx: Context, order: facts.Ordered) -> None:
    """A host that held the resource after the doubt arose may start it again."""
    if ctx.state.doubt and order.position > ctx.state.doubt:
        ctx.record(facts.RestartAllowed(resource=order.resource, host=order.host))


def place_to_restart(ctx: Context, name: str) -> str | None:
    return ctx.state.resources[name].restart_on


def allows_start(ctx: Context, name: str, host: str) -> bool:
    return not ctx.state.doubt or place_to_restart(ctx, name) == host


def awaits(ctx: Context, name: str) -> bool:
    doubt, host, signs = ctx.state.doubt, ctx.state.hosts[name], ctx.liveness.by_host[name]
    if not doubt or (host.state == "fenced" and host.off_since > doubt):
        return False
    if quorum.excuses(ctx, name, _inquiry(ctx).survey):
        return False
    if was_away_throughout(ctx, name):
        return False
    if host.alive and signs.surveyed >= _inquiry(ctx).survey and not host.machine.unseen:
        return False
    specs = ctx.state.spec.resources.values()
    return not (signs.hypervisor_answers and all(each.is_guest for each in specs))


def was_away_throughout(ctx: Context, name: str) -> bool:
    """It was off before the loss, and cannot have come back to work in what was lost."""
    away = ctx.state.hosts[name].away_in_doubt and not ctx.liveness.by_host[name].trusted
    return away and witnesses.all_vouch(ctx, _inquiry(ctx).survey)


def has_answered(ctx: Context, name: str) -> bool:
    """All that is known of it comes from after any loss."""
    signs = ctx.liveness.by_host[name]
    current = ctx.state.hosts[name].alive and signs.trusted and signs.revision is not None
    return current and (not ctx.state.doubt or signs.surveyed >= _inquiry(ctx).survey)


def _inquiry(ctx: Context) -> LogLoss:
    inquiry = ctx.leader.log_loss
    if inquiry.doubt != ctx.state.doubt:
        inquiry.doubt = ctx.state.doubt
        inquiry.survey = locate.next_number(ctx)
        for signs in ctx.liveness.silent.values():
            signs.forget_findings()
        inquiry.asked.cancel(POOL)
    return inquiry


def decide(ctx: Context) -> None:
    doubt = ctx.state.doubt
    if not doubt:
        return
    inquiry = _inquiry(ctx)
    awaited = [name for name in ctx.state.hosts if awaits(ctx, name)]
    if not awaited:
        for name in ctx.liveness.silent:
            locate.record_listed_domains(ctx, name)
        ctx.record(facts.HistoryTrusted(), doubt)
        ctx.alert(Alert.HISTORY_DOUBTED, "", None)
        return
    beating = [name for name in awaited if name not in ctx.liveness.silent]
    if inquiry.asked.every(POOL, locate.ASK_AGAIN, background=not beating):
        locate.ask(ctx, awaited)
        ctx.alert(
            Alert.HISTORY_DOUBTED,
            "",
            f"the log may have lost its end, so nothing gets a new host until every host has "
            f"reported or is proven off. Awaited: {listing(awaited)}. "
            "Use `reberth confirm-off` for a host that is off",
            doubt,
        )
