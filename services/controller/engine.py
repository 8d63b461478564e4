"""decide(state, inputs, now): the leader's whole mind, with no clock, socket or randomness."""

from collections.abc import Callable, Iterable

from reberth.events import notes
from reberth.events.views import Vitals
from reberth.services.controller import (
    commands,
    definitions,
    device_checks,
    escalation,
    fencing,
    findings,
    gate,
    goals,
    health,
    hearing,
    history,
    interventions,
    leasing,
    notifications,
    orders,
    placement,
    review,
    roster,
    searches,
    silence,
    steps,
    upkeep,
)
from reberth.services.controller.context import Context
from reberth.services.controller.desk import Desk
from reberth.services.controller.turn import (
    Answer,
    Deafened,
    Elected,
    Heard,
    Input,
    Malformed,
    Now,
    ServerChecked,
    Turn,
)
from reberth.services.projector.state import State

MOST_PASSES = 40  # What is left waits for the next turn, so that heartbeats are read meanwhile.
UNDECLARED_FOR = 30.0


def _hosts(ctx: Context) -> None:
    undecided = ctx.index.undecided
    names, undecided.hosts = undecided.hosts, {}
    for name in names:
        if host := ctx.state.hosts.get(name):
            hearing.review_conflict(ctx, name)
            silence.welcome_back(ctx, name, host)
            device_checks.decide(ctx, name, host)
            escalation.decide(ctx, name, host)
            fencing.decide(ctx, name, host)
            health.review_host(ctx, name, host)
            gate.review_host(ctx, name, host)
            definitions.restore_autostart(ctx, name, host)


def _place(ctx: Context) -> None:
    if not leasing.starting(ctx):  # Or an outsider could land on a host that is being leased.
        placement.decide(ctx)


# In the order of urgency. They run again and again until none has anything to add.
DECISIONS: tuple[Callable[[Context], None], ...] = (
    roster.follow,
    _hosts,
    silence.judge,
    fencing.grant_claims,
    history.decide,
    leasing.decide,
    goals.decide,
    definitions.decide,
    gate.decide,
    searches.decide,
    _place,
    steps.decide,
    upkeep.decide,
    review.decide,
    orders.review,
    health.review_pool,
    notifications.decide,
)


class Engine:
    """One term of one leader. It folds its own events into `state` as it decides them."""

    def __init__(self, state: State, token: str) -> None:
        self.state = state
        self._ctx = Context(state, token)
        self._desk = Desk(self._ctx, commands.HANDLERS | interventions.HANDLERS)
        self._leader = ""

    def turn(self, now: Now, inputs: Iterable[Input], caught_up: bool = True) -> Turn:
        ctx = self._ctx
        ctx.now, ctx.turn = now, Turn()
        ctx.stirred |= caught_up and not ctx.senses.caught_up
        ctx.senses.caught_up = caught_up
        self._wake()
        for each in inputs:
            if type(each) is Heard:
                hearing.hear(ctx, each.host, each.report)
            else:
                self._take(each)
        if caught_up:
            silence.notice(ctx)
        if ctx.stirred:
            self._decide()
        return ctx.turn

    def _wake(self) -> None:
        ctx = self._ctx
        for scope, name, _ in ctx.timers.advance(ctx.now.monotonic):
            ctx.stirred = True
            if scope == "host":
                ctx.index.undecided.hosts[name] = None
            elif scope == "resource":
                ctx.index.undecided.resources[name] = None

    def _take(self, item: Input) -> None:
        ctx = self._ctx
        match item:
            case Elected():
                self._leader = item.leader
                ctx.index.undecided.hosts = dict.fromkeys(self.state.hosts)
                ctx.index.undecided.resources = goals.unsettled(self.state)
                roster.follow(ctx)
                history.take_over(ctx, item)
            case Deafened():
                silence.deafened(ctx)
            case ServerChecked():
                ctx.senses.server_problems, ctx.stirred = item.problems, True
            case Malformed():
                ctx.senses.malformed[item.source] += 1
            case Answer():
                ctx.answered(item)
            case notes.ClaimAsked():
                fencing.claim_asked(ctx, item)
            case notes.FenceReported():
                fencing.reported(ctx, item)
            case notes.PowerRead() | notes.LibvirtAsked():
                findings.take(ctx, item)
            case notes.FenceChecked():
                device_checks.checked(ctx, item)
            case notes.Notified():
                notifications.notified(ctx, item)
            case _ if not isinstance(item, Heard):
                self._desk.receive(item)
                ctx.stirred = True

    def _decide(self) -> None:
        ctx = self._ctx
        for _ in range(MOST_PASSES):
            ctx.stirred = False
            self._desk.serve()
            for decide in DECISIONS:
                decide(ctx)
            if not ctx.stirred:
                break
        orders.dispatch(ctx)

    def next_wake(self) -> float:
        """When to take the next turn if no input comes first."""
        ctx = self._ctx
        if ctx.stirred:
            return ctx.now.monotonic
        return min(ctx.timers.next_deadline, silence.next_silence(ctx))

    @property
    def idle(self) -> bool:
        ctx = self._ctx
        return ctx.timers.idle and self._desk.idle and not ctx.thinking and not ctx.stirred

    def vitals(self, now: Now) -> Vitals:
        senses = self._ctx.senses
        senses.undeclared = {
            name: heard
            for name, heard in senses.undeclared.items()
            if now.monotonic - heard < UNDECLARED_FOR
        }
        return Vitals(
            leader=self._leader,
            at=now.wall,
            tolerance=senses.tolerance,
            progress={
                name: done for ear in senses.beating.values() for name, done in ear.progress.items()
            },
            worst_gaps={name: round(gap, 2) for name, gap in senses.worst_gaps.items()},
            malformed=dict(senses.malformed),
            undeclared=tuple(senses.undeclared),
        )
