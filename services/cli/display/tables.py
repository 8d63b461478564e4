"""Views as lines for a terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from reberth.events.steps import Proposal, Step, Tolerance, Unplaced
from reberth.events.support.text import counted, duration, listing, timestamp
from reberth.services.cli.display.output import Cell, columns, wrapped

if TYPE_CHECKING:
    from reberth.events.load import AdviceView, HostLoad
    from reberth.events.views import HostView, LeaseView, ResourceView, RuleView

_STYLES = {
    state: style
    for style, states in {
        "good": "up running enabled active done",
        "busy": "starting stopping migrating future",
        "warn": "pending paused unknown ineffective waiting dropped",
        "bad": "lost isolated quarantined fenced blocked contradictory failed",
        "dim": "stopped disabled ended",
    }.items()
    for state in states.split()
}


def state(name: str) -> Cell:
    return name, _STYLES.get(name, "")


def tally(noun: str, states: Iterable[str]) -> str:
    counts = Counter(states)
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.most_common())
    return f"{counted(counts.total(), noun)}: {parts}."


def hosts(
    views: Mapping[str, HostView], gaps: Mapping[str, float], loads: Mapping[str, HostLoad]
) -> list[str]:
    rows: list[list[Cell]] = [
        [
            name,
            state(host.state),
            str(host.resources),
            _memory(host.memory_used, host.memory),
            f"{host.cpus_used} on {host.cpus}" if host.cpus else str(host.cpus_used or ""),
            _demand(loads[name]) if name in loads else "",
            duration(gaps[name]) if name in gaps else "",
            "; ".join(host_notes(host)),
        ]
        for name, host in views.items()
    ]
    return columns(
        ["host", "state", "holds", "memory", "cpus", "demand", "worst gap", "note"], rows
    )


def _demand(load: HostLoad) -> Cell:
    stalls = f", stalls {load.memory_pressure:.0%}" if load.short_of_memory else ""
    return f"{(load.cpu + load.wait) / load.cpus:.0%}{stalls}", "warn" if load.contended else ""


def host_notes(host: HostView) -> list[str]:
    """The reason of a host that is up already says why it is closed."""
    closed = host.service != "open" and not (host.state == "up" and host.reason)
    notes = (closed and host.service, host.lease and f"lease {host.lease}", host.reason)
    return [note for note in notes if note]


def _memory(used: int, total: int | None) -> str:
    unit, scale = ("GiB", 1024) if (total or used) >= 4096 else ("MiB", 1)
    figures = [used] if total is None else [used, total]
    return "/".join(f"{round(mib / scale, 1):g}" for mib in figures) + f" {unit}"


def resources(views: Mapping[str, ResourceView], loads: Mapping[str, HostLoad] = {}) -> list[str]:
    rows: list[list[Cell]] = [
        [
            name,
            state(view.state),
            _whereabouts(view),
            "" if view.ha == "restart" else view.ha,
            *_use(name, loads.get(view.host or "")),
            "; ".join(filter(None, [view.reason, _failures(view)])),
        ]
        for name, view in views.items()
    ]
    return columns(["resource", "state", "host", "ha", "cpu", "wait", "memory", "note"], rows)


def _use(name: str, load: HostLoad | None) -> list[str]:
    if not (guest := load.guests.get(name) if load else None):
        return ["", "", ""]
    return [f"{guest.cpu:.2f}", f"{guest.wait:.2f}", _memory(guest.memory, None)]


def advice(moves: Sequence[AdviceView]) -> list[str]:
    rows: list[list[Cell]] = [
        [listing(each.resources), f"{each.source} -> {each.to}", each.reason] for each in moves
    ]
    return columns(["advised", "move", "reason"], rows)


def _whereabouts(view: ResourceView) -> str:
    if view.host and view.also_on:
        return listing([view.host, *view.also_on])
    return " -> ".join(dict.fromkeys(filter(None, [view.host, view.to])))


def standing(name: str, view: ResourceView) -> str:
    place = f" on {view.host}" if view.host else ""
    return f"{name} is {view.state}{place}" + (f": {view.reason}" if view.reason else "")


def _failures(view: ResourceView) -> str:
    return ", ".join(
        f"{counted(count, f'{op} failure')} on {host}"
        for host, counts in view.failures.items()
        for op, count in counts.items()
    )


def rules(views: Mapping[str, RuleView]) -> list[str]:
    rows: list[list[Cell]] = [
        [
            name,
            rule.type if rule.strict else f"soft {rule.type}",
            ("not met", "warn") if rule.broken else state(rule.state),
            listing(rule.resources, most=3),
            rule.broken or rule.comment,
        ]
        for name, rule in views.items()
    ]
    return columns(["rule", "type", "state", "resources", "comment"], rows)


def leases(views: Mapping[str, LeaseView]) -> list[str]:
    rows: list[list[Cell]] = [
        [
            name,
            state(lease.state),
            listing(lease.tenants, most=3) + ("" if lease.confine else " (may spill over)"),
            timestamp(lease.start // 1) if lease.start else "",
            timestamp(lease.end // 1) if lease.end else "open",
            ", ".join(lease.hosts),
        ]
        for name, lease in views.items()
    ]
    return columns(["lease", "state", "tenants", "start", "end", "hosts"], rows)


def step(one: Step) -> str:
    places = {
        "start": f"on {one.to}",
        "stop": f"on {one.source}",
        "migrate": f"from {one.source} to {one.to}",
    }
    why = f", to make room for {one.room_for}" if one.room_for else ""
    return f"{one.op} {one.resource} {places[one.op]}{why}"


def proposal(plan: Proposal) -> list[str]:
    digits = len(str(len(plan.steps)))
    lines = [
        line
        for number, one in enumerate(plan.steps, 1)
        for line in wrapped(f"{number:>{digits}}. {step(one)}{_after(one.after)}")
    ]
    lines += unplaced(plan.unplaced)
    if not plan.proven:
        lines += wrapped("The solver's budget ran out; a better plan may exist.", "warn")
    return lines


def _after(earlier: Sequence[int]) -> str:
    return f" (after {listing(str(index + 1) for index in earlier)})" if earlier else ""


def unplaced(left: Iterable[Unplaced]) -> list[str]:
    rows: list[list[Cell]] = [[one.resource, (one.code, "bad"), one.reason] for one in left]
    return columns(["not placed", "code", "reason"], rows)


def tolerated(found: Tolerance) -> str:
    """Such as `2 host failures` or `2 to 3 host failures`."""
    least = "" if found.at_least == found.at_most else f"{found.at_least} to "
    return least + counted(found.at_most, "host failure")
