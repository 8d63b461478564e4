"""`arm` and `disarm`, and the two commands behind `adopt` and `doctor`."""

from collections.abc import Collection

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import Refused
from reberth.events.orders import DisableAutostart, Inspection
from reberth.events.spec import PoolSpec
from reberth.events.support.text import listing
from reberth.events.support.units import valid_name
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import known, nothing_to_do
from reberth.services.controller.context import Context
from reberth.workers.jobs.readings import tryout_job


def arm(ctx: Context, command: commands.Arm) -> Decision:
    state = ctx.state
    require_fit_to_arm(ctx, state.spec, command.disable_autostart)
    autostarted = _hazards(ctx, state.spec, "autostart")

    def act() -> None:
        for host, domains in autostarted.items():
            notice = DisableAutostart(boot=state.hosts[host].boot, domains=domains)
            ctx.turn.notices.append((host, notice))
        if state.mode != "armed":
            ctx.record(facts.ModeSet(mode="armed"))

    changes = tuple(f"~ host {h}: autostart off for {listing(d)}" for h, d in autostarted.items())
    waits = ("nothing is touched until every host has reported",) if state.restored else ()
    return Decision(Outcome(message="the pool is armed", changes=changes, warnings=waits), act)


def require_fit_to_arm(ctx: Context, spec: PoolSpec, disable_autostart: bool = False) -> None:
    if problems := ctx.liveness.server_problems:
        unfit = f"this Redis cannot keep the log safe: {'; '.join(problems)}"
        raise Refused("unfit-server", f"{unfit}. To try it anyway, run the controller with --trial")
    if found := _hazards(ctx, spec, "managed-save"):
        remedy = "start the domain or run `virsh managedsave-remove`"
        raise Refused("managed-save", f"{_where(found)} could resume stale state; {remedy}")
    if not disable_autostart and (found := _hazards(ctx, spec, "autostart")):
        harm = "would start by itself when its host returns, and so run twice"
        remedy = "`reberth arm --disable-autostart` turns that off"
        raise Refused("autostart", f"{_where(found)} {harm}; {remedy}")


def _hazards(ctx: Context, spec: PoolSpec, hazard: str) -> dict[str, tuple[str, ...]]:
    """The managed domains that have it, by host."""
    managed = {r.domain or name for name, r in spec.resources.items() if r.is_guest}
    managed |= {domain for domain, name in ctx.index.by_domain.items() if name in spec.resources}
    found = {
        name: tuple(d for d, has in host.machine.hazards.items() if hazard in has and d in managed)
        for name, host in ctx.state.hosts.items()
    }
    return {name: domains for name, domains in found.items() if domains}


def _where(found: dict[str, tuple[str, ...]]) -> str:
    return listing(f"{domain} on {host}" for host, domains in found.items() for domain in domains)


def disarm(ctx: Context, command: commands.Disarm) -> Decision:
    if ctx.state.mode == "observe":
        return nothing_to_do("the pool already only observes")

    def act() -> None:
        ctx.record(facts.ModeSet(mode="observe"))

    guarded = [name for name, host in ctx.state.hosts.items() if host.alive and host.is_guarded]
    able = tuple(n for n in guarded if ctx.liveness.hears(n) and ctx.state.hosts[n].machine.terms)
    left = [name for name in guarded if name not in able]
    outcome = Outcome(
        message="the pool only observes; nothing fails over",
        releases=able,
        warnings=(f"the watchdog of {listing(left)} stays armed for now",) if left else (),
    )
    return Decision(outcome, act)


def inspect(ctx: Context, command: commands.Inspect) -> Decision:
    hosts: Collection[str] = dict.fromkeys(valid_name(host, "host") for host in command.hosts)
    if command.by_workers:
        for host in hosts:
            known("host", host, ctx.state.hosts)
        jobs = [tryout_job(host, command.id) for host in hosts]
        return Decision(Outcome(), lambda: ctx.turn.jobs.extend(jobs))
    guest_state = ctx.state.spec.settings.guest_state
    question = Inspection(
        id=command.id,
        describe=command.describe,
        shut_off=command.shut_off,
        needs=command.needs,
        guest_state=guest_state,
        storage=command.storage,
        slots=command.slots,
    )
    return Decision(Outcome(), lambda: ctx.turn.notices.extend((host, question) for host in hosts))


def set_reach(ctx: Context, command: commands.SetReach) -> Decision:
    state, changed = ctx.state, {}
    for name, findings in command.lacks.items():
        old = known("resource", name, state.resources).lacks
        for host in findings:
            known("host", host, state.hosts)
        new = {host: what for host, what in {**old, **findings}.items() if what}
        if new != old:
            changed[name] = new

    def act() -> None:
        for name, lacks in changed.items():
            ctx.record(facts.ReachSet(resource=name, lacks=lacks))

    return Decision(Outcome(), act)
