"""Shares a shutdown's time among resources that have to stop one after another."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from reberth.events.spec import ResourceSpec
from reberth.services.controller.context import Context

MARGIN = 15.0  # To power the last guests off and hear of it. At most a fifth of the time.


def shares(specs: Mapping[str, ResourceSpec]) -> dict[str, float]:
    """How much of the time may have gone when each has to be down. Links of a chain get alike."""
    order = list(TopologicalSorter({n: each.after for n, each in specs.items()}).static_order())
    below, above = dict.fromkeys(order, 0), dict.fromkeys(order, 0)
    for name in order:
        below[name] = max((below[needed] + 1 for needed in specs[name].after), default=0)
    for name in reversed(order):
        for needed in specs[name].after:
            above[needed] = max(above[needed], above[name] + 1)
    return {name: (above[name] + 1) / (above[name] + 1 + below[name]) for name in order}


def time_left(ctx: Context) -> float | None:
    site = ctx.state.site
    if site is None or site.startup or site.deadline is None:
        return None
    return site.deadline - ctx.age(site.asked_at)


def has_passed(ctx: Context) -> bool:
    return _has_come(ctx, "", 0.0)


def is_out_of_time(ctx: Context, name: str) -> bool:
    """It has had its share, and is to be powered off."""
    return _has_used_its_share(ctx, name, 0.0)


def is_overdue(ctx: Context, name: str) -> bool:
    """Even that has not stopped it, so what it needs waits for it no longer."""
    return _has_used_its_share(ctx, name, 1 / 3)


def _has_used_its_share(ctx: Context, name: str, of_margin: float) -> bool:
    site, own, specs = ctx.state.site, ctx.leader.deadline, ctx.state.spec.resources
    if site is None or site.deadline is None:
        return False
    if own.basis is not specs:
        own.basis, own.shares = specs, shares(specs)
    margin = min(MARGIN, site.deadline / 5)
    used = own.shares[name] * (site.deadline - margin) + of_margin * margin
    return _has_come(ctx, name, site.deadline - used)


def _has_come(ctx: Context, name: str, before_the_end: float) -> bool:
    """If it has not, the resource's decisions run again when it does."""
    if (left := time_left(ctx)) is None:
        return False
    if left > before_the_end:
        subject = name, str(before_the_end)
        ctx.leader.deadline.due.start(subject, left - before_the_end, background=True)
    return left <= before_the_end
