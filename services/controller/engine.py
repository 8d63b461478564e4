"""The leader's decisions, one turn at a time. It has no clock, socket or randomness of its own."""

from reberth.events import jobs
from reberth.events.load import HostLoad
from reberth.events.views import Vitals
from reberth.services.controller import commands
from reberth.services.controller.alerts import delivery, server
from reberth.services.controller.commands.dispatcher import Dispatcher
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.fencing import attempts, device_checks, second_opinion
from reberth.services.controller.hosts import (
    agent_reports,
    heartbeats,
    log_loss,
    membership,
    probes,
)
from reberth.services.controller.resources import reconcile
from reberth.services.controller.scheduling import balancing, reserve
from reberth.services.controller.stages import STAGES
from reberth.services.controller.turn import (
    BackgroundResult,
    ContactLost,
    Elected,
    Heard,
    Input,
    Malformed,
    Now,
    SentEarlier,
    ServerChecked,
    Turn,
)
from reberth.services.controller.wall_clock import WallClock, has_jumped
from reberth.services.projector.state import State

MOST_PASSES = 40  # What is left waits for the next turn, so that heartbeats are read meanwhile.
MOST_EVENTS = 1000  # Further reports wait for the next turn, so that no write holds up Redis.
UNDECLARED_FOR = 30.0


class Engine:
    """One term of one leader. It folds its own events into `state` as it decides them."""

    def __init__(self, state: State, token: str) -> None:
        self.state = state
        self._ctx = Context(state, token)
        self._dispatcher = Dispatcher(self._ctx, commands.HANDLERS)
        self._leader = ""
        self._wall_clock = WallClock()

    def turn(self, now: Now, inputs: list[Input], caught_up: bool = True) -> Turn:
        ctx = self._ctx
        before, ctx.now, ctx.turn = ctx.now, self._wall_clock.steady(now), Turn()
        ctx.dirty |= has_jumped(before, ctx.now)
        self._wake()
        for number, each in enumerate(inputs):
            if type(each) is not Heard:
                self._take(each)
            elif len(ctx.turn.events) < MOST_EVENTS:
                agent_reports.hear(ctx, each.host, each.report)
            else:
                ctx.turn.unread, caught_up = inputs[number:], False
                break
        ctx.dirty |= caught_up and not ctx.liveness.caught_up
        ctx.liveness.caught_up = caught_up
        if caught_up:
            heartbeats.notice(ctx)
        if ctx.dirty:
            self._decide()
        return ctx.turn

    def _wake(self) -> None:
        ctx = self._ctx
        for scope, name in ctx.clock.advance(ctx.now.monotonic):
            ctx.dirty |= scope != "nobody"
            if scope == "host":
                ctx.undecided.hosts[name] = None
            elif scope == "resource":
                ctx.undecided.resources[name] = None

    def _take(self, item: Input) -> None:
        ctx = self._ctx
        match item:
            case Elected():
                self._leader = item.leader
                ctx.undecided.hosts = dict.fromkeys(self.state.hosts)
                ctx.undecided.resources = reconcile.unsettled(self.state)
                log_loss.take_over(ctx, item)
                membership.follow(ctx)
                device_checks.take_over(ctx)
            case ContactLost():
                heartbeats.contact_lost(ctx)
            case ServerChecked():
                server.checked(ctx, item)
            case SentEarlier():
                agent_reports.sent_earlier(ctx, item.host, item.report)
            case Malformed():
                ctx.liveness.malformed[item.source] += 1
            case BackgroundResult():
                ctx.take_result(item)
            case jobs.ClaimAsked():
                attempts.claim_asked(ctx, item)
            case jobs.FenceReported():
                attempts.reported(ctx, item)
            case jobs.PowerRead():
                probes.take(ctx, item)
            case jobs.HypervisorAsked():
                probes.take(ctx, item)
                second_opinion.checked(ctx, item)
            case jobs.FenceChecked():
                device_checks.checked(ctx, item)
            case jobs.Notified():
                delivery.notified(ctx, item)
            case _ if not isinstance(item, Heard):
                self._dispatcher.receive(item)
                ctx.dirty = True

    def _decide(self) -> None:
        ctx = self._ctx
        for _ in range(MOST_PASSES):
            ctx.dirty = False
            self._dispatcher.serve()
            for stage in STAGES:
                stage.run(ctx)
            if not ctx.dirty:
                break
        orders.dispatch(ctx)

    def next_wake(self) -> float:
        """When to take the next turn if no input comes first."""
        ctx = self._ctx
        if ctx.dirty:
            return ctx.now.monotonic
        return min(ctx.clock.next_deadline, heartbeats.next_silence(ctx))

    @property
    def idle(self) -> bool:
        ctx = self._ctx
        return ctx.clock.idle and self._dispatcher.idle and not (ctx.awaits_background or ctx.dirty)

    def vitals(self, now: Now) -> Vitals:
        liveness = self._ctx.liveness
        liveness.undeclared = {
            name: heard
            for name, heard in liveness.undeclared.items()
            if now.monotonic - heard < UNDECLARED_FOR
        }
        return Vitals(
            leader=self._leader,
            at=now.wall,
            tolerance=reserve.tolerance_of(self._ctx),
            progress={
                name: done
                for signs in liveness.beating.values()
                for name, done in signs.progress.items()
            },
            ends_in={
                name: left
                for signs in liveness.beating.values()
                for name, left in signs.ends_in.items()
            },
            worst_gaps={name: round(gap, 2) for name, gap in liveness.worst_gaps.items()},
            malformed=dict(liveness.malformed),
            undeclared=tuple(liveness.undeclared),
            advice=balancing.advice_of(self._ctx),
        )

    def take_new_loads(self) -> dict[str, HostLoad]:
        return self._ctx.loads.take_unpublished()
