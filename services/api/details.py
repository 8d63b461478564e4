"""What is known of one resource, host, rule, lease or plan beyond its line in the status."""

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.devices import Verdict, key_of, name_of
from reberth.events.errors import BadInput
from reberth.events.facts import OpFailed
from reberth.events.health import Standing
from reberth.events.plan_kinds import PLAN_KINDS
from reberth.events.spec import Device, LeaseSpec, Op, ResourceSpec, RuleSpec
from reberth.events.support.text import unknown
from reberth.events.views import HostView, PlanView, ResourceView
from reberth.services.audit.causes import Line
from reberth.services.controller.resources import restart_policy
from reberth.services.projector import devices, health, views
from reberth.services.projector.index import home_of, index_of
from reberth.services.projector.state import State

_ADDRESSING = ("ip", "ipaddr", "ipport", "plug", "port")  # Of a device's parameters.

Leads = list[int | None]  # Positions from which to follow the causes back.


class FailCount(Struct):
    host: str
    op: Op
    count: int
    at: float
    message: str
    rung: str
    next_rung: str | None  # None: the policy has run its course there.


class AboutResource(Struct):
    status: ResourceView
    spec: ResourceSpec  # Without its XML and parameters.
    failures: list[FailCount]
    next_failure: str  # What a failed monitor would lead to, where it is now.
    ruled_out: dict[str, str]  # Bans, and what hosts lack for it.
    storage: tuple[str, ...]
    causes: list[Line] = []


class FenceDevice(Struct):
    level: int
    agent: str
    address: dict[str, str]
    verdict: Verdict | None  # None: it has yet to be read as on.
    usable: bool


class StorageUse(Struct):
    name: str
    place: str
    standing: Standing
    evidence: str
    slot: bool  # Another host has read its slot there.


class Uplinks(Struct):
    declared: tuple[str, ...] | None  # None: the bridges that its guests use.
    standing: Standing | None  # None: none is known to be down.
    evidence: str


class AboutHost(Struct):
    status: HostView
    devices: list[FenceDevice]
    watchdog: str | None
    can_fence: bool
    claims: int
    storage: list[StorageUse]
    uplinks: Uplinks
    causes: list[Line] = []


class AboutRule(Struct):
    spec: RuleSpec
    causes: list[Line] = []


class AboutLease(Struct):
    spec: LeaseSpec
    causes: list[Line] = []


class AboutPlan(Struct):
    plan: PlanView
    hosts: tuple[str, ...]
    cancellable: bool
    cancelled: bool
    causes: list[Line] = []


def of_resource(state: State, name: str) -> tuple[AboutResource, Leads]:
    if name not in state.resources:
        raise unknown("resource", name, state.resources)
    resource, spec = state.resources[name], state.spec.resources[name]
    failures = sorted(resource.all_failures(), key=lambda failure: failure.position)
    latest = resource.failures.get(home_of(resource) or "", {}).get("monitor")
    about = AboutResource(
        status=views.resource_view(state, name),
        spec=replace(spec, stored_xml=None, params={}),
        failures=[_fail_count(spec, each) for each in failures],
        next_failure=_next_rung(spec, "monitor", latest),
        ruled_out=dict(index_of(state).barred.get(name, {})),
        storage=health.needs(state, name),
    )
    silent = [state.hosts[host] for host in resource.holds if state.hosts[host].state != "up"]
    return about, [resource.cause, *(host.cause for host in silent)]


def _fail_count(spec: ResourceSpec, failure: OpFailed) -> FailCount:
    goes_on = failure.action in ("ignore", "restart", "retry")
    following = _next_rung(spec, failure.op, failure) if goes_on else None
    counted = failure.host, failure.op, failure.count
    return FailCount(*counted, failure.at, failure.message, failure.rung, following)


def _next_rung(spec: ResourceSpec, op: Op, latest: OpFailed | None) -> str:
    count, streak = (latest.count, latest.streak) if latest else (0, 0)
    return restart_policy.rung(spec, op, count + 1, streak=streak + 1).words


def of_host(state: State, name: str) -> tuple[AboutHost, Leads]:
    if name not in state.hosts:
        raise unknown("host", name, state.hosts)
    host, spec = state.hosts[name], state.spec.hosts[name]
    usable, down = devices.usable_levels(state, name), host.uplinks
    about = AboutHost(
        status=views.host_views(state, [name])[name],
        devices=[
            FenceDevice(
                number,
                name_of(each),
                _address(each),
                host.devices.get(key_of(each)),
                level in usable,
            )
            for number, level in enumerate(spec.fence, 1)
            for each in level.devices
        ],
        watchdog=spec.watchdog,
        can_fence=devices.can_fence(state, name),
        claims=len(host.claims),
        storage=[
            _storage_use(state, name, each)
            for each, storage in state.spec.storage.items()
            if storage.serves(name)
        ],
        uplinks=Uplinks(
            spec.uplinks, down.standing if down else None, down.evidence if down else ""
        ),
    )
    return about, [host.cause]


def _address(device: Device) -> dict[str, str]:
    return {key: device.params[key] for key in _ADDRESSING if key in device.params}


def _storage_use(state: State, name: str, storage: str) -> StorageUse:
    host, spec = state.hosts[name], state.spec.storage[storage]
    judged = host.storage.get(storage)
    standing, evidence = (judged.standing, judged.evidence) if judged else ("unknown", "")
    place = spec.path or f"rbd:{spec.rbd}"
    return StorageUse(storage, place, standing, evidence, storage in host.echoed)


def of_rule(state: State, name: str) -> AboutRule:
    if name not in state.spec.rules:
        raise unknown("rule", name, state.spec.rules)
    return AboutRule(state.spec.rules[name])


def of_lease(state: State, name: str) -> AboutLease:
    if name not in state.spec.leases:
        raise unknown("lease", name, state.spec.leases)
    return AboutLease(state.spec.leases[name])


def of_plan(state: State, number: int) -> tuple[AboutPlan, Leads]:
    plan = state.plans.get(number) or state.ended_plans.get(number)
    if plan is None:
        raise BadInput("unknown-plan", f"there is no plan {number}, or it ended long ago")
    cancellable = PLAN_KINDS[plan.kind].cancellable and not (plan.outcome or plan.cancelled)
    return AboutPlan(views.plan_view(plan), plan.hosts, cancellable, plan.cancelled), [
        plan.position
    ]
