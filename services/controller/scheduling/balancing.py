"""Works out the moves that would end contention or mend a soft rule, and with `auto` makes them."""

from functools import partial

from msgspec.structs import replace

from reberth.events.load import SAMPLE_EVERY, WINDOW, AdviceView
from reberth.events.support.text import listing
from reberth.services.controller.background import planned, run
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.scheduling import recovery
from reberth.services.controller.timers import POOL
from reberth.services.planner.balance.arrangement import COOL_DOWN
from reberth.services.planner.balance.rebalance import Balanced, advise
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify

_WITHOUT_CONTENTION = 60.0  # Between looks at soft rules that no move has mended.


def advice_of(ctx: Context) -> tuple[AdviceView, ...]:
    homes = ctx.index.homes
    advice = ctx.leader.balancing.advice
    return tuple(each.view() for each in advice if homes.get(each.resources[0]) == each.source)


def decide(ctx: Context) -> None:
    own, mode = ctx.leader.balancing, ctx.state.spec.settings.balance
    contended = ctx.loads.contended(ctx.now.monotonic)
    wishing = _long_wishing(ctx)
    if mode == "off" or not (contended or wishing) or not _is_calm(ctx):
        own.advice = ()
        return
    pause = SAMPLE_EVERY if contended else _WITHOUT_CONTENTION
    pause *= 1 + len(ctx.state.resources) // 5000
    occasion = mode, contended, wishing
    if not own.review.running and own.pause.every(POOL, pause, occasion, background=True):
        own.moved = {name for name in own.moved if own.cool_down.running(name)}
        before = ctx.situation()
        forgiven = _forgiven(ctx, before) if ctx.index.missed else None
        work = partial(_advise, before, forgiven, wishing, frozenset(own.moved))
        run(ctx, own.review, planned(ctx, before, work), partial(_advised, ctx, ctx.revision))


def _forgiven(ctx: Context, before: PlannerInput) -> PlannerInput:
    """A destination that failed may work again. A copy that could not converge is not repeated."""
    return replace(ctx.situation(forgive=True), not_live=before.not_live)


def _advise(
    before: PlannerInput,
    forgiven: PlannerInput | None,
    wishing: frozenset[str],
    resting: frozenset[str],
) -> Balanced:
    found = advise(before, wishing, resting)
    return advise(forgiven, wishing, resting) if forgiven and not found.advice else found


def _long_wishing(ctx: Context) -> frozenset[str]:
    """The resources of the soft rules that have been broken for a whole window."""
    own, broken = ctx.leader.balancing, ctx.state.broken_wishes
    for rule in own.wishes - broken.keys():
        own.wish_broken.cancel(rule)
    own.wishes = set(broken)
    advising = ctx.state.spec.settings.balance != "auto"
    return frozenset(
        name
        for rule, wish in broken.items()
        if own.wish_broken.elapsed(rule, WINDOW, background=advising)
        for name in wish.resources
    )


def _is_calm(ctx: Context) -> bool:
    state = ctx.state
    if state.plans or state.doubt or state.site or recovery.busy(ctx):
        return False
    return not any(
        host.service == "draining" or (host.holds and name in ctx.liveness.silent)
        for name, host in state.hosts.items()
    )


def _advised(ctx: Context, revision: int, found: Balanced) -> None:
    own, steps = ctx.leader.balancing, found.proposal.steps
    own.advice = found.advice
    acts = ctx.state.spec.settings.balance == "auto" and ctx.state.armed
    # The reserve was proven for the pool as it was.
    if not (steps and acts and ctx.revision == revision and _is_calm(ctx)):
        return
    if verify(ctx.situation(forgive=True), steps) is None:
        why = f"it relieves {listing(dict.fromkeys(each.source for each in found.advice))}"
        plans.make(ctx, "balance", why, found.proposal, advice=found.advice)
        for step in steps:  # Also if it fails, or the plan is cancelled.
            own.moved.add(step.resource)
            own.cool_down.start(step.resource, COOL_DOWN, background=True)
