"""The state in the shapes that `status`, `export` and the dashboard show."""

from msgspec.structs import replace

from reberth.events.alerts import Alert
from reberth.events.facts import AlertRaised
from reberth.events.proofs import PROOFS
from reberth.events.slots import SLOT_VERDICTS
from reberth.events.spec import PoolSpec
from reberth.events.support.text import duration, listing
from reberth.events.views import (
    AlertView,
    HostView,
    LeaseView,
    PlanView,
    PoolView,
    ResourceView,
    RuleView,
    Status,
    StepView,
    broken_among,
    unprotected_on,
)
from reberth.services.domains.passwords import hidden
from reberth.services.projector import health, unprotected
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.index import destination, home_of, index_of
from reberth.services.projector.planner_input import unmanaged, why_closed
from reberth.services.projector.resource_status import shown_state, status_of
from reberth.services.projector.state import Host, Plan, Resource, State


def status(state: State) -> Status:
    pool, hosts = pool_view(state), host_views(state, list(state.hosts))
    rules = rule_views(state)
    return Status(
        mode=pool.mode,
        hosts=hosts,
        resources={name: resource_view(state, name) for name in state.resources},
        alerts=pool.alerts,
        position=pool.position,
        at=pool.at,
        tolerate=pool.tolerate,
        plans=tuple(map(plan_view, state.plans.values())),
        rules=rules,
        leases=pool.leases,
        unprotected=unprotected_on(hosts),
        broken_wishes=broken_among(rules),
    )


def pool_view(state: State) -> PoolView:
    settings = state.spec.settings
    return PoolView(
        mode="armed" if state.armed else "observe",
        position=state.position,
        at=state.at,
        tolerate=settings.tolerate,
        heartbeat=settings.heartbeat,
        alerts=tuple(map(alert_view, state.alerts.values())),
        leases={name: _lease_view(state, name) for name in state.leases},
    )


def alert_view(alert: AlertRaised) -> AlertView:
    return AlertView(alert.code, alert.message, alert.subject, alert.at)


def host_views(state: State, names: list[str]) -> dict[str, HostView]:
    leased = {host: name for name, hosts in state.active_leases().items() for host in hosts}
    return {name: _host_view(state, name, leased.get(name)) for name in names}


def _host_view(state: State, name: str, lease: str | None) -> HostView:
    host, spec = state.hosts[name], state.spec.hosts[name]
    held = [state.spec.resources[resource] for resource in host.holds]
    memory, cpus = unmanaged(index_of(state), host) if host.others else (0, 0)
    held_out = host.state == "up" and any(each.boot < host.boot for each in host.claims.values())
    return HostView(
        state="fenced" if held_out else shown_state(host),
        maintenance=host.service in ("draining", "maintenance"),
        service=host.service,
        reason=_host_reason(state, name, host) or health.of_host(host),
        fencing=bool(host.fencing or host.revoked),
        memory=host.machine.memory if spec.memory is None else spec.memory,
        cpus=host.machine.cpus if spec.cpus is None else spec.cpus,
        memory_used=memory + sum(each.memory for each in held),
        cpus_used=cpus + sum(each.cpus for each in held),
        resources=len(held),
        labels=spec.labels,
        lease=lease,
        boot=host.boot,
        drivers=host.machine.drivers,
        version=host.machine.version,
        unprotected=unprotected.on(state, name),
        watchdog="armed" if host.is_guarded else "released" if host.terms.released else None,
        slots=tuple(host.echoed),
    )


def _host_reason(state: State, name: str, host: Host) -> str | None:
    judged, doing = host.slot_verdict, _host_standing(state, name, host)
    if judged is None or judged.verdict is None:
        return doing
    found = f"{SLOT_VERDICTS[judged.verdict]}: {judged.evidence}"
    return found if judged.verdict == "isolated" and not host.revoked else f"{found}; {doing}"


def _host_standing(state: State, name: str, host: Host) -> str | None:
    if host.withheld:
        return f"would {host.withheld}, but the pool is not armed"
    if host.fencing:
        return f"being fenced: {host.fencing.order.why}"
    if host.revoked:
        return "waiting for its watchdog to reset or quarantine it"
    if host.fence_failed:
        return host.fence_failed
    if host.state == "unknown":
        return "its agent has never reported"
    if host.state == "fenced":
        return host.proof and PROOFS[host.proof].as_reason
    if host.state == "lost" and host.ready_for_off:
        return "silent since the site was shut down"
    if host.state == "lost":
        return "silent, as a host in maintenance may be" if host.drained else "not proven off"
    if host.silent_for:
        return f"silent for {duration(host.silent_for)} or more"
    closed = why_closed(state, name)
    return closed and closed.removeprefix("is ") + (host.service_why and f": {host.service_why}")


def resource_view(state: State, name: str) -> ResourceView:
    resource, spec = state.resources[name], state.spec.resources[name]
    now = status_of(state, resource)
    return ResourceView(
        state=now.state,
        host=home_of(resource),
        reason=_with_wishes(
            now.reason or health.of_resource(state, name, home_of(resource)), resource
        ),
        failures={
            host: {op: failure.count for op, failure in ops.items()}
            for host, ops in resource.failures.items()
        },
        wanted=resource.wanted,
        settled=now.settled,
        to=None if resource.duplicated else destination(state, resource),
        ha=spec.ha,
        driver=spec.driver,
        memory=spec.memory,
        cpus=spec.cpus,
        tenant=spec.tenant,
        also_on=tuple(resource.seen_on[1:]) if resource.duplicated else (),
        last_failure=max((each.position for each in resource.all_failures()), default=0),
        former_names=resource.former_names,
    )


def _with_wishes(reason: str | None, resource: Resource) -> str | None:
    if not resource.broken_wishes:
        return reason
    return "; ".join(filter(None, [reason, f"against soft rule {listing(resource.broken_wishes)}"]))


def plan_view(plan: Plan) -> PlanView:
    steps = tuple(StepView(each.step, each.state, each.reason) for each in plan.steps)
    state = plan.outcome or "open"
    return PlanView(plan.id, plan.kind, plan.why, state, plan.made_at, steps, plan.unplaced)


def rule_views(state: State) -> dict[str, RuleView]:
    """A rule is contradictory while the controller has it set aside, so no solver runs here."""
    views = {}
    for name, rule in state.spec.rules.items():
        view = RuleView(rule.type, rule.resources, rule.strict, "enabled", rule.comment)
        if not rule.enabled:
            view = replace(view, state="disabled")
        elif Alert.RULE_SET_ASIDE.key(name) in state.alerts:
            view = replace(view, state="contradictory")
        elif len(rule.resources) < (2 if rule.type in ("together", "apart") else 1):
            view = replace(view, state="ineffective")
        elif wish := state.broken_wishes.get(name):
            view = replace(view, broken=wish.how)
        views[name] = view
    return views


def _lease_view(state: State, name: str) -> LeaseView:
    lease, spec = state.leases[name], state.spec.leases[name]
    waiting = lease.state == "future" and Alert.LEASE_WAITING.key(name) in state.alerts
    shown = "waiting" if waiting else lease.state
    return LeaseView(shown, lease.hosts, spec.tenants, spec.confine, spec.start, spec.end)


def exported(state: State) -> PoolSpec:
    """The pool file that describes the pool as it is now."""
    spec = state.spec
    leases = {
        name: spec.leases[name] for name in spec.leases if state.leases[name].state != "ended"
    }
    resources = {}
    for name, resource in state.resources.items():
        declared = current_spec(state, name)
        asked = declared.reservation
        resources[name] = replace(
            declared,
            xml=declared.xml and hidden(declared.xml),
            state=resource.declared,
            host=home_of(resource),
            reservation=asked if asked and asked.partition("/")[0] in leases else None,
        )
    settings = replace(spec.settings, mode=state.mode)
    return replace(spec, settings=settings, resources=resources, leases=leases)
