"""Logs when a soft rule stops being met, and when it is met again. Nothing is moved for that."""

from functools import partial

from reberth.events import facts
from reberth.events.steps import BrokenWish
from reberth.services.controller.background import pause_for, planned, run
from reberth.services.controller.context import Context
from reberth.services.planner.wishes import broken


def decide(ctx: Context) -> None:
    own, rules = ctx.leader.wishes, ctx.state.spec.rules
    if own.basis is not rules:
        own.basis, own.any = rules, not all(rule.strict for rule in rules.values())
    if not own.any:
        _log(ctx, {})
    elif own.review.is_due(ctx.revision, pause_for(ctx)):
        before = ctx.situation()
        run(ctx, own.review, planned(ctx, before, partial(broken, before)), partial(_log, ctx))


def _log(ctx: Context, found: dict[str, BrokenWish]) -> None:
    logged = ctx.state.broken_wishes
    for rule in logged | found:
        if logged.get(rule) != found.get(rule):
            ctx.record(facts.WishJudged(rule=rule, broken=found.get(rule)))
