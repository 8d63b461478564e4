"""Outages written up from the log: what failed, what followed, and how long each resource was down.

Downtime runs from the last evidence that the resource ran to the report that it runs
again. The guest's own boot comes on top of that.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reberth.events import facts
from reberth.events.chain import Snapshot
from reberth.events.facts import Event
from reberth.events.health import IN_TROUBLE
from reberth.events.steps import Step
from reberth.services.audit import causes, replay
from reberth.services.audit.filters import Filter, hosts_of, resources_of
from reberth.services.audit.last_seen import Bound, LastSeen, Sighting
from reberth.services.audit.sources import Source
from reberth.services.projector.index import home_of
from reberth.services.projector.state import State

MOST_EVENTS = 5000  # In one timeline.

Ending = Literal["recovered", "never-down", "stopped", "open"]


class Outage(Struct):
    resource: str
    was_on: str
    since: float
    downtime: float = 0.0  # In seconds. While it is open: up to the last event.
    outcome: Ending = "open"
    now_on: str | None = None
    bound: Bound | None = None  # None: the downtime is exact.


class Incident(Struct):
    position: int
    title: str
    host: str
    began: float
    ended: float | None = None
    resources: list[Outage] = []
    timeline: list[causes.Line] = []


def incidents(history: Source, wanted: Filter) -> Iterator[Incident]:
    """Each as it ends, and then those still open. The filter chooses whole incidents."""
    state, watch = State(), _Watch()
    for part in history.read():
        if isinstance(part, Snapshot):
            state = replay.resumed(state, part)
            continue
        for event in part.events():
            ended = watch.see(event, state)
            replay.advance(state, [event])
            yield from (case.closed(event.at) for case in ended if case.is_wanted(wanted, state))
    yield from (case.so_far(state.at) for case in watch.cases if case.is_wanted(wanted, state))


class Recorder:
    """The same for a log that grows: it is told each event once, and may be asked at any time."""

    def __init__(self) -> None:
        self._watch = _Watch()
        self._ended: list[Incident] = []

    def see(self, event: Event, before: State) -> list[Outage]:
        """Returns the outages that this event begins. They are filled in as they end."""
        self._ended += (case.closed(event.at) for case in self._watch.see(event, before))
        newest = next(reversed(self._watch.cases), None)
        began = newest and newest.incident.position == event.position
        return newest.incident.resources if newest and began else []

    def incidents(self, now: float) -> list[Incident]:
        going = (case.as_of(now) for case in self._watch.cases)
        return sorted([*self._ended, *going], key=lambda incident: incident.position)


class _Case:
    def __init__(self, event: Event, title: str, host: str, seen: Sighting) -> None:
        self.incident = Incident(event.position, title, host, seen.at)
        self.bound = seen.bound
        self.events: list[Event] = []
        self.down: dict[str, Outage] = {}
        self.silent = False  # The host is neither back nor proven off.

    def add(self, resource: str) -> None:
        self.down[resource] = Outage(
            resource, self.incident.host, self.incident.began, bound=self.bound
        )
        self.incident.resources.append(self.down[resource])

    def end(self, resource: str, outcome: Ending, at: float, host: str | None = None) -> None:
        if outage := self.down.pop(resource, None):
            outage.outcome, outage.now_on = outcome, host
            outage.downtime = round(at - outage.since, 3)
            if outcome == "never-down":
                outage.downtime, outage.bound = 0.0, None

    def see(self, event: Event) -> None:
        host = self.incident.host
        about_host = getattr(event, "host", None) == host
        if len(self.events) < MOST_EVENTS:
            self.events.append(event)
        match event:
            case facts.HostReturned() if about_host and self.silent:
                self.silent = False
                for resource in list(self.down):
                    self.end(resource, "never-down", event.at, host)
            case facts.HostFenced() if about_host:
                self.silent = False
            case facts.OrderEnded(state="running", result="ok") if event.op != "stop":
                self.end(event.resource, "recovered", event.at, event.host)
            case facts.ResourceSeen(state="running"):
                self.end(event.resource, "recovered", event.at, event.host)
            case facts.ResourceWanted() if event.state != "started" and event.actor:
                self.end(event.resource, "stopped", event.at)
            case facts.ResourceRenamed() if event.was in self.down:
                self.down[event.resource] = self.down.pop(event.was)
                self.down[event.resource].resource = event.resource
            case facts.PoolChanged():
                self.silent &= event.hosts.get(host, True) is not None
                for resource in (name for name, spec in event.resources.items() if spec is None):
                    self.end(resource, "stopped", event.at)

    def is_wanted(self, wanted: Filter, end: State) -> bool:
        incident = self.incident
        resources = {outage.resource for outage in incident.resources}
        return (
            not wanted.too_late(self.events[0])
            and not (wanted.since and wanted.since.is_after(end.position, end.at))
            and (not wanted.hosts or incident.host in wanted.hosts)
            and (not wanted.resources or wanted.has_any(resources, incident.position))
        )

    def closed(self, at: float) -> Incident:
        self.incident.ended = at
        return self.so_far(at)

    def as_of(self, now: float) -> Incident:
        """A copy, since the case goes on."""
        outages = [
            replace(each, downtime=round(now - each.since, 3)) if each.outcome == "open" else each
            for each in self.incident.resources
        ]
        return replace(self.incident, resources=outages, timeline=causes.told(self.events))

    def so_far(self, at: float) -> Incident:
        for resource in list(self.down):
            self.end(resource, "open", at)
        self.incident.timeline = causes.told(self.events)
        return self.incident


def _preemption_case(event: facts.Ordered, step: Step) -> _Case | None:
    if not step.room_for:
        return None
    title = f"{step.resource} was stopped to make room for {step.room_for}"
    case = _Case(event, title, event.host, Sighting(event.at))
    case.add(step.resource)
    return case


class _Watch:
    """Open cases, indexed by what they wait for, so an event costs the same in any outage."""

    def __init__(self) -> None:
        self.cases: dict[_Case, None] = {}
        self._by_host: dict[str, _Case] = {}
        self._by_resource: dict[str, _Case] = {}
        self._last_seen = LastSeen()
        self._storage_failed: dict[str, dict[str, float]] = {}  # Since when, by host and storage.

    def see(self, event: Event, before: State) -> list[_Case]:
        """Returns the cases that this event ends."""
        if case := self._opened(event, before):
            self.cases[case] = None
            self._by_resource |= dict.fromkeys(case.down, case)
            if case.silent:
                self._by_host[case.incident.host] = case
        self._last_seen.follow(event, before.at)
        if isinstance(event, facts.StorageJudged):
            failed = self._storage_failed.setdefault(event.host, {})
            failed.setdefault(event.storage, event.at)
            if event.standing not in IN_TROUBLE:
                del failed[event.storage]
        if isinstance(event, facts.ResourceRenamed) and self._is_down(event.was):
            self._by_resource[event.resource] = self._by_resource[event.was]
        if not self.cases:
            return []
        concerned = {self._by_resource[name] for name in resources_of(event) if self._is_down(name)}
        of_hosts = (self._by_host.get(host) for host in hosts_of(event))
        concerned.update(case for case in of_hosts if case and case.silent)
        ended = []
        for case in sorted(concerned, key=lambda case: case.incident.position):
            case.see(event)
            if not (case.down or case.silent):
                del self.cases[case]
                ended.append(case)
        return ended

    def _opened(self, event: Event, before: State) -> _Case | None:
        if isinstance(event, facts.HostLost | facts.HostFenced):
            return self._host_case(event, before)
        if isinstance(event, facts.PlanMade) and event.kind == "storage":
            return self._storage_case(event)
        if isinstance(event, facts.Ordered) and event.plan and not self._is_down(event.resource):
            return _preemption_case(event, before.plan(event.plan).steps[event.step].step)
        if not isinstance(event, facts.OpFailed) or self._is_down(event.resource):
            return None
        if event.op not in ("monitor", "start") or event.action in ("ignore", "retry"):
            return None
        seen = self._last_seen.of_failed_resource(event)
        case = _Case(event, f"{event.resource} failed on {event.host}", event.host, seen)
        case.add(event.resource)
        return case

    def _host_case(self, event: facts.HostLost | facts.HostFenced, before: State) -> _Case | None:
        host = before.hosts.get(event.host)
        if host is None or host.drained or host.state != "up":
            return None
        if isinstance(event, facts.HostLost):
            what, seen = "was lost", self._last_seen.of_lost_host(event)
        elif not host.holds or event.boot != host.boot:
            return None
        elif event.proof == "later-boot":
            what, seen = "rebooted", self._last_seen.of_rebooted_host(event.host, event.at)
        else:
            what, seen = "was fenced", Sighting(event.at)
        case = _Case(event, f"{event.host} {what}", event.host, seen)
        case.silent = True
        for name in host.holds:
            resource = before.resources[name]
            runs_here = resource.wanted != "stopped" and home_of(resource) == event.host
            if runs_here and not self._is_down(name):
                case.add(name)
        return case

    def _storage_case(self, event: facts.PlanMade) -> _Case | None:
        """They hung in I/O from some moment before the first verdict."""
        stops = [s for s in event.steps if s.op == "stop" and not self._is_down(s.resource)]
        if not stops or not (host := stops[0].source):
            return None
        since = min(self._storage_failed.get(host, {}).values(), default=event.at)
        case = _Case(event, f"{host} lost its storage", host, Sighting(since, "at-least"))
        for step in stops:
            case.add(step.resource)
        return case

    def _is_down(self, resource: str) -> bool:
        return resource in self._by_resource and resource in self._by_resource[resource].down
