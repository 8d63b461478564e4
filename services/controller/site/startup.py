"""Starts what `shutdown` stopped: on its own host once that is back, or in time on another."""

from collections.abc import Collection
from graphlib import TopologicalSorter

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.steps import Proposal, Step
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans, readiness
from reberth.services.controller.site import quorum, shutdown
from reberth.services.controller.timers import POOL
from reberth.services.planner.verify import recheck, verify
from reberth.services.projector.state import Host, Site


def stopped(ctx: Context) -> list[str]:
    """What waits for the startup, in the order in which it is started."""
    specs = ctx.state.spec.resources
    names = [name for name, until in ctx.index.stopped_until.items() if until == "startup"]
    needs = {name: specs[name].after for name in sorted(names, key=lambda n: -specs[n].priority)}
    return [name for name in TopologicalSorter(needs).static_order() if name in needs]


def decide(ctx: Context) -> None:
    state, site = ctx.state, ctx.state.site
    if site is None or not site.startup:
        return
    if state.armed and not state.doubt:
        stored = quorum.stored_by(ctx, site)
        if not site.opened and (site.forced or quorum.is_enough(site, stored)):
            ctx.record(facts.SiteOpened(by=tuple(stored)), site.startup)
        for name in stored if site.opened else ():
            _welcome(ctx, name, state.hosts[name])
        if site.opened:
            _start(ctx, site)
    ctx.alert(Alert.SITE_DOWN, "", None if site.opened else _why_closed(ctx, site))


def _why_closed(ctx: Context, site: Site) -> str:
    if ctx.state.doubt:
        return "the site starts once history is trusted again"
    if not ctx.state.armed:
        return "the site starts once the pool is armed"
    dark = [name for name in site.hosts if not ctx.liveness.hears(name)]
    if quorum.is_enough(site, site.hosts.keys() - dark):
        return "the site starts once its hosts' agents have stored the startup"
    return (
        f"the site starts once half of its hosts are up, and {listing(dark)} are not. "
        "If they are off for good, run `reberth startup --force`"
    )


def review_host(ctx: Context, name: str, host: Host) -> None:
    """A host that the startup did without joins in whenever it comes."""
    late = host.ready_for_off and ctx.state.site is None
    if late and ctx.liveness.hears(name):
        _welcome(ctx, name, host)
    dark = late and host.ready_for_off and host.state == "lost" and host.service != "maintenance"
    message = (
        f"{name} has not come back since the site was shut down, and is not fenced. "
        "Power it on, or use `reberth confirm-off` if it is off"
    )
    ctx.alert(Alert.HOST_DARK, name, message if dark else None)


def _welcome(ctx: Context, name: str, host: Host) -> None:
    if host.ready_for_off and host.state == "up" and not (host.shutting_down or host.agent_left):
        ctx.record(facts.HostReadyForOff(host=name, ready=False))


def _start(ctx: Context, site: Site) -> None:
    state, waiting = ctx.state, set[str]()
    patient = not ctx.leader.startup.wait.elapsed(POOL, site.wait, (site.startup, site.wait))
    due = []
    for name in stopped(ctx):
        needs = state.spec.resources[name].after
        if patient and (is_host_awaited(ctx, name) or not waiting.isdisjoint(needs)):
            waiting.add(name)
        else:
            due.append(name)
            started = facts.ResourceWanted(resource=name, state="started", why="the site starts")
            ctx.record(started, site.startup)
    if steps := _where_they_ran(ctx, due):
        why = f"{counted(len(steps), 'resource')} ran there before the shutdown"
        plans.make(ctx, "start", why, Proposal(steps), cause=site.startup)
    if not waiting:
        ctx.leader.startup.wait.cancel(POOL)
        ctx.record(facts.StartupEnded(), site.startup)
        if plan := shutdown.open_plan(state, "startup"):
            plans.end(ctx, plan, ())


def is_host_awaited(ctx: Context, name: str) -> bool:
    """The host that it ran on is not ready for it, and may yet be."""
    last = ctx.state.resources[name].last_host or ""
    host = ctx.state.hosts.get(last)
    if host is None or host.service != "open":
        return False
    blind = ctx.state.spec.resources[name].driver in host.machine.blind
    return host.state != "up" or host.ready_for_off or bool(host.returned) or blind


def _where_they_ran(ctx: Context, names: Collection[str]) -> tuple[Step, ...]:
    """The planner would put soft rules and the reserve first. It places whatever is left out."""
    resources = ctx.state.resources
    steps = [
        Step("start", name, to=resource.last_host)
        for name in names
        if (resource := resources[name]).last_host in ctx.state.hosts
        and resource.should_run
        and readiness.has_no_holder(resource)
        and not resource.steps
    ]
    if not steps:
        return ()
    situation = ctx.situation()
    refused, chosen = recheck(situation, steps), dict[str, Step]()
    for number, step in enumerate(steps):
        needs = ctx.state.spec.resources[step.resource].after
        if number not in refused and all(n in chosen or readiness.coming(ctx, n) for n in needs):
            chosen[step.resource] = step
    possible = tuple(chosen.values())
    return possible if verify(situation, possible) is None else ()
