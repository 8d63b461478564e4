"""Make planner input from a pool file: all hosts are up, and resources run where it says."""

from msgspec.structs import replace

from reberth.events.spec import PoolSpec
from reberth.events.steps import Refusal
from reberth.services.planner.effort import FULL
from reberth.services.planner.layout import Layout
from reberth.services.planner.leases import choose_hosts
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.search import plan
from reberth.services.planner.search.task import Task
from reberth.services.planner.situation import HostCondition, PlannerInput, why_not_live


def leases_at(spec: PoolSpec, at: float) -> dict[str, tuple[str, ...]]:
    return _with_leases(_as_declared(spec), at).leases


def situation_of(spec: PoolSpec, at: float) -> PlannerInput:
    """Started resources with no `host` are placed first, without moving the others."""
    situation, resources = _with_leases(_as_declared(spec), at), spec.resources.items()
    unplaced = [name for name, r in resources if not r.host and r.state in (None, "started")]
    if not unplaced:
        return situation
    layout = Layout(situation)
    task = Task(layout, dict.fromkeys(sorted(unplaced), layout.model.everywhere))
    return situation_after(situation, plan(task, FULL).steps)


def _as_declared(spec: PoolSpec) -> PlannerInput:
    resources = spec.resources.items()
    ignored = [name for name, each in resources if each.state == "ignored"]
    return PlannerInput(
        spec,
        dict.fromkeys(spec.hosts, HostCondition()),
        homes={name: r.host for name, r in resources if r.host and r.state != "stopped"},
        pinned=dict.fromkeys(ignored, "is ignored"),
        unprotected=frozenset(ignored),
        not_live={name: why for name, each in resources if (why := why_not_live(each))},
    )


def _with_leases(situation: PlannerInput, at: float) -> PlannerInput:
    """A `count` lease that cannot get its hosts waits, as it would in a live pool."""
    due = {
        name: lease
        for name, lease in sorted(situation.spec.leases.items())
        if (lease.start is None or lease.start <= at) and (lease.end is None or at < lease.end)
    }
    held = {name: lease.hosts for name, lease in due.items() if lease.count is None}
    for name, lease in due.items():
        if lease.count is not None:
            hosts = choose_hosts(replace(situation, leases=held), name, replace(lease, start=at))
            if not isinstance(hosts, Refusal):
                held = held | {name: hosts}
    return replace(situation, leases=held)
