"""The simulated machines' real state: their power, their networks and what runs on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from reberth.events.facts import Event, ResourceRenamed
from reberth.events.reports import Cause, MigrationFault, Seen
from reberth.events.spec import Op, ResourceSpec
from reberth.services.agent.ledger import Ledger, Record
from reberth.services.agent.slots.layout import Record as SlotRecord
from reberth.services.domains import disks
from reberth.services.domains.description import parse
from reberth.services.domains.identity import uuid_in
from reberth.services.simulator.world.clock import Clock, Effect, FaultTiming
from reberth.services.simulator.world.definitions import Domain, Domains, identified, spelt_out
from reberth.services.simulator.world.recorder import Recorder, Violation


@dataclass(eq=False, slots=True)
class Guest:
    """One copy of a resource, of any driver."""

    name: str
    spec: ResourceSpec
    incoming: bool = False  # The paused end of a migration, which touches no disk.
    by_hand: bool = False  # Somebody put it here behind the pool's back.
    stray: bool = False  # Started by hand, so a second copy is no fault of ours.
    uuid: str = ""  # Of its entry among the host's `domains`, if its resource has XML.
    paused: bool = False  # By a full datastore.
    refusal: tuple[str, MigrationFault] | None = None  # Why its host will not let it migrate.
    cut_short: Effect | None = None  # Aborts its migration's copy, or ends its stop at once.
    hung: bool = False
    frozen: bool = False  # By a quarantine.
    migrated_at: float | None = None
    overtaken_on: str = ""  # The host on which another copy has run meanwhile.


@dataclass(slots=True)
class Trouble:
    """An injected fault: the next `runs` of an op fail, or with `seconds` take that long."""

    resource: str
    op: Op
    host: str | None
    runs: float = math.inf
    seconds: float | None = None


class Daemon(Protocol):
    """The calls that a simulated host makes to its agent."""

    def notice(self, guest: Guest) -> None: ...

    def kill(self) -> None: ...


@dataclass
class Site:
    """All the simulated hosts, and the storage and clock that they share."""

    clock: Clock
    timing: FaultTiming
    recorder: Recorder
    on_boot: Callable[["Host"], None]
    hosts: dict[str, "Host"] = field(default_factory=dict)
    troubles: list[Trouble] = field(default_factory=list)
    on_arrival: Callable[["Host", Guest], None] = lambda host, guest: None
    on_edit: Callable[["Host", str, str], None] = lambda host, resource, title: None
    overlays: dict[str, str] = field(default_factory=dict)  # By the image that each lies on.
    last_ran_on: dict[str, "Host"] = field(default_factory=dict)  # By UUID.
    media: dict[str, dict[int, SlotRecord]] = field(default_factory=dict)  # By path, then sector.
    demand: dict[str, float] = field(default_factory=dict)  # In CPUs. Empty: nothing is measured.

    def newer_image(self, xml: str) -> str | None:
        images = disks.layout(parse(xml)).values() if self.overlays else ()
        return next(filter(None, map(self.overlays.get, images)), None)

    def follow_names(self, event: Event) -> None:
        """Steps know a guest by the name that the pool has for it."""
        if not isinstance(event, ResourceRenamed):
            return
        spec = self.recorder.state.spec.resources[event.resource]
        for host in self.hosts.values():
            if guest := host.guests.pop(event.was, None):
                guest.name, guest.spec = event.resource, replace(guest.spec, domain=spec.domain)
                host.guests[guest.name] = guest
            host.ended.pop(event.was, None)
        if event.was in self.demand:
            self.demand[event.resource] = self.demand.pop(event.was)
        for trouble in self.troubles:
            trouble.resource = event.resource if trouble.resource == event.was else trouble.resource

    def running(self, resource: str) -> list["Host"]:
        return [host for host in self.hosts.values() if host.runs(resource)]

    def troubles_of(self, resource: str, op: Op, host: str) -> list[Trouble]:
        return [
            each
            for each in self.troubles
            if (each.resource, each.op) == (resource, op) and each.host in (None, host)
        ]

    def fails(self, resource: str, op: Op, host: str) -> bool:
        """Whether this run is one that was told to fail."""
        for trouble in self.troubles_of(resource, op, host):
            if trouble.seconds is None:
                trouble.runs -= 1
                if not trouble.runs:
                    self.troubles.remove(trouble)
                return True
        return False

    def slowness(self, resource: str, op: Op, host: str) -> float | None:
        slow = (each.seconds for each in self.troubles_of(resource, op, host) if each.seconds)
        return max(slow, default=None)


class Host:
    def __init__(self, name: str, site: Site) -> None:
        self.name, self.site = name, site
        self.powered = True
        self.boot = 1
        self.ledger = Ledger(identity=f"{name}-disk")
        self.agent: Daemon | None = None
        self.sends = self.receives = True  # The two directions of its network.
        self.beat_at = 0.0  # When a heartbeat last left it, whether or not Redis was there.
        self.hung = False  # Its kernel has stopped.
        self.has_storage = True
        self.cut_at = 0.0  # When it lost its storage.
        self.queued: dict[str, str] = {}  # Ended guests' writes, and where each has run since.
        self.has_uplink = True
        self.can_cut_path = True  # As against Fibre Channel.
        self.can_drop_writes = True  # As against iSCSI.
        self.path_cut = False  # By a quarantine.
        self.hung_io: list[Effect] = []
        self.clones: dict[str, dict[int, SlotRecord]] | None = None  # In place of the site's media.
        self.libvirt_up = True
        self.disk_full = False
        self.gate_open = False
        self.unreadable_secrets: set[str] = set()  # By resource.
        self.hidden: set[str] = set()  # The paths that an inspection does not find.
        self.domains = Domains()
        self.guests: dict[str, Guest] = {}
        self.ended: dict[str, Cause] = {}  # Why each guest that went unordered did.
        self.jobs: dict[str, list[list[Effect]]] = {}  # By resource: who waits for each to end.

    @property
    def boot_id(self) -> str:
        return f"{self.name}-boot-{self.boot}"

    @property
    def connected(self) -> bool:
        return self.powered and self.sends and self.receives and not self.hung

    def runs(self, resource: str) -> bool:
        guest = self.guests.get(resource)
        return guest is not None and not (guest.incoming or (guest.frozen and self.path_cut))

    def lacks_storage(self, spec: ResourceSpec) -> bool:
        if self.has_storage:
            return False
        on_all = spec.storage is None and spec.xml
        return bool(self.site.recorder.state.spec.storage if on_all else spec.storage)

    def land_writes(self) -> None:
        queued, self.queued = self.queued, {}
        for name, other in queued.items():
            if other:
                late = f"a write of {name} from {self.name} lands after it has run on {other}"
                raise Violation("late-write", late)

    def gate_refuses(self, uuid: str) -> bool:
        """As the hook decides, from what the agent has on disk."""
        ledger = self.ledger
        permitted = ledger.boot_id == self.boot_id and uuid in ledger.permits
        return uuid in ledger.protection.uuids and not (permitted or self.gate_open)

    def later(self, seconds: float, effect: Effect, *, routine: bool = False) -> None:
        """Unless the power goes first."""
        boot = self.boot
        self.site.clock.after(
            seconds, lambda: self.powered and self.boot == boot and effect(), routine=routine
        )

    def power_off(self) -> None:
        if self.powered:
            self.site.recorder.saw(f"{self.name} loses power")
        self.powered = self.hung = self.path_cut = False
        self.guests, self.ended, self.jobs, self.gate_open = {}, {}, {}, False
        self.queued = {}
        for uuid in list(self.domains):
            self.domains.end(uuid)
        if self.agent:
            self.agent.kill()

    def power_on(self) -> None:
        if not self.powered:
            self.site.recorder.saw(f"{self.name} is powered on")
            self.powered, self.libvirt_up = True, True
            self.boot += 1
            self.later(self.site.timing.takes("boot"), lambda: self.site.on_boot(self))

    def preload(self, guest: Guest) -> None:
        """It ran before the story began. A process could only have been started by the agent."""
        if xml := spelt_out(identified(guest.spec)):
            guest.uuid = uuid_in(xml)
            self.domains[guest.uuid] = Domain(xml, xml)
        self.admit(guest)
        if guest.spec.driver == "process":
            record = Record(guest.spec, Seen("running"), monitored=True, ran=True)
            records = self.ledger.records | {guest.name: record}
            self.ledger = replace(self.ledger, boot_id=self.boot_id, boot=1, records=records)

    def admit(self, guest: Guest) -> None:
        """Every guest begins to run here and nowhere else, so this is the safety check."""
        self.guests[guest.name] = guest
        self.ended.pop(guest.name, None)
        if guest.incoming:
            return
        self.site.recorder.saw(f"{guest.name} runs on {self.name}")
        for other in self.site.running(guest.name):
            if other is not self and not (guest.stray or other.guests[guest.name].stray):
                twice = f"{guest.name} runs on both {other.name} and {self.name}"
                raise Violation("double-run", twice)
        for other in self.site.hosts.values():
            if other is not self and not guest.stray and (copy := other.guests.get(guest.name)):
                copy.overtaken_on = self.name if copy.frozen and not copy.stray else ""
        for other in self.site.hosts.values():
            if other is not self and guest.name in other.queued and not guest.by_hand:
                other.queued[guest.name] = self.name
        if guest.uuid and not guest.stray:
            self.site.last_ran_on[guest.uuid] = self
        self.site.on_arrival(self, guest)

    def lose(self, guest: Guest, cause: Cause | None, flushed: bool = False) -> None:
        """With no cause, it was ordered to stop."""
        if self.guests.get(guest.name) is not guest:
            return
        del self.guests[guest.name]
        self.domains.end(guest.uuid)
        if not guest.incoming:
            if (
                guest.spec.is_guest
                and self.lacks_storage(guest.spec)
                and not (flushed or guest.stray)
            ):
                self.queued[guest.name] = ""
            self.site.recorder.saw(f"{guest.name} ends on {self.name}: {cause or 'stopped'}")
        if cause:
            self.ended[guest.name] = cause
            self.tell_agent(guest)

    def tell_agent(self, guest: Guest) -> None:
        if self.agent:
            self.agent.notice(guest)

    def begin_job(self, resource: str) -> Effect:
        """Work that outlives the agent that asked for it. Call the result to end it."""
        jobs, waiting = self.jobs, list[Effect]()
        jobs.setdefault(resource, []).append(waiting)

        def end() -> None:
            jobs[resource] = [each for each in jobs[resource] if each is not waiting]
            for effect in waiting if jobs is self.jobs else ():
                effect()

        return end

    def when_free(self, resource: str, effect: Effect) -> None:
        if jobs := self.jobs.get(resource):
            jobs[0].append(lambda: self.when_free(resource, effect))
        else:
            effect()
