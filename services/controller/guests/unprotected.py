"""Logs the shut-off domains that are not in the pool. Inventories log the running ones."""

from reberth.events import facts
from reberth.events.reports import Domain
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions


def decide(ctx: Context) -> None:
    state, own = ctx.state, ctx.leader.unprotected
    hosts = definitions.take_changed_hosts(ctx)
    if own.basis is not state.spec.resources:  # One of them may have been declared.
        own.basis = state.spec.resources
        hosts |= {name: None for name, host in state.hosts.items() if host.shut_off}
    for name in hosts:
        if name in state.hosts and _has_listed_its_domains(ctx, name):
            _log_changes(ctx, name)


def _has_listed_its_domains(ctx: Context, name: str) -> bool:
    blind = ctx.state.hosts[name].machine.blind
    return ctx.liveness.by_host[name].revision is not None and not blind


def _log_changes(ctx: Context, name: str) -> None:
    logged = ctx.state.hosts[name].shut_off
    found = {
        each.name: Domain(each.memory, each.cpus, uuid=uuid, disk=each.disk)
        for _, uuid, each in definitions.strangers(ctx, name)
        if not each.active
    }
    if changes := {d: found.get(d) for d in logged | found if logged.get(d) != found.get(d)}:
        ctx.record(facts.ShutOffListed(host=name, domains=changes))
