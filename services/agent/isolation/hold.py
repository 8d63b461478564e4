"""Some guests, frozen and cut off from their storage, for as long as that is asked for."""

import signal
import time
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct, json

from reberth.events.errors import BadInput
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.events.support.files import replace_file
from reberth.services.agent.drivers.libvirt import processes
from reberth.services.agent.isolation import disks, qemu
from reberth.services.agent.isolation.disks import Disks
from reberth.services.agent.isolation.endpoints import CEPH, CannotCut, Endpoint
from reberth.services.agent.isolation.firewall import Firewall
from reberth.services.agent.isolation.qemu import Qemu
from reberth.services.agent.isolation.routes import Routes
from reberth.services.domains.disks import first
from reberth.services.domains.identity import Identity, domain_among, uuid_in

# It lasts as long as the boot, as do the signals and the rules, and it needs no disk.
_RECORDS = Path("/run/reberth-held")
_STOPPING, _GLANCE = 1.0, 0.01

_Subject = Qemu | str | StorageSpec  # The second is a guest that has no process.


class Record(Struct, frozen=True):
    """Written before it is done, so that the next agent can undo it."""

    frozen: frozenset[Qemu] = frozenset()
    cut: frozenset[Endpoint] = frozenset()  # It only grows: writes outlive their process.


class Hold:
    def __init__(self, name: str, spared_ports: frozenset[int]) -> None:
        self._file, self._firewall = _RECORDS / f"{name}.json", Firewall(f"reberth_{name}")
        self._spared_ports = spared_ports
        self.traced: dict[_Subject, Disks] = {}  # Their endpoints are in the record.

    @property
    def record(self) -> Record:
        try:
            return json.decode(self._file.read_bytes(), type=Record)
        except FileNotFoundError:
            return Record()

    def enforce(
        self, guests: Mapping[str, ResourceSpec], storage: Iterable[StorageSpec] = ()
    ) -> str | None:
        """Does all that it can, and gives the first reason why that is not enough."""
        starting, running = processes.begun(), qemu.running()
        found = {name: processes_of(name, spec, running) for name, spec in guests.items()}
        self._note(frozen=(each for some in found.values() for each in some))
        problems = [f"{each.name} does not stop" for each in self._freeze()]

        routes = Routes()
        for name, spec in guests.items():
            for each in found[name]:
                problems += self._trace(each, name, partial(disks.of_process, each), routes)
            if found[name]:
                continue
            if uuid_in(spec.xml) in starting or (spec.domain or name) in starting.values():
                problems.append(f"libvirt is still starting {name}")
            problems += self._trace(name, name, partial(disks.of_ended, name, spec), routes)
        for slot in storage:
            problems += self._trace(slot, slot.path or "Ceph", partial(_of_slot, slot), routes)

        if (cut := self.record.cut) and (problem := self._firewall.cut(cut)):
            problems.append(problem)
        return next(iter(problems), None)

    def lift(self, still_frozen: Container[Qemu] = ()) -> str | None:
        if problem := self.suspend(still_frozen):
            return problem
        self.traced.clear()
        self._file.unlink(missing_ok=True)
        return None

    def suspend(self, still_frozen: Container[Qemu] = ()) -> str | None:
        """Undoes it all, but keeps the record for the next `enforce`."""
        record = self.record
        if record.cut and (problem := self._firewall.mend()):
            return problem
        for each in record.frozen:
            if each not in still_frozen:
                each.send(signal.SIGCONT)
        return None

    def _note(self, frozen: Iterable[Qemu] = (), cut: Iterable[Endpoint] = ()) -> None:
        old = self.record
        if (new := Record(old.frozen.union(frozen), old.cut.union(cut))) != old:
            _RECORDS.mkdir(mode=0o700, exist_ok=True)
            replace_file(self._file, json.encode(new))

    def _freeze(self) -> list[Qemu]:
        """Returns those that still run."""
        deadline = time.monotonic() + _STOPPING
        running = [each for each in self.record.frozen if not each.freeze()]
        for each in running:
            self.traced.pop(each, None)  # It may have opened other disks.
        while running and time.monotonic() < deadline:
            time.sleep(_GLANCE)
            running = [each for each in running if not each.freeze()]
        return running

    def _trace(
        self, subject: _Subject, name: str, find: Callable[[Routes], Disks], routes: Routes
    ) -> list[str]:
        if subject in self.traced:
            return []
        try:
            endpoints = (found := find(routes)).endpoints(routes)
            for port in self._spared_ports:
                if any(each.first_port <= port <= each.last_port for each in endpoints):
                    raise CannotCut(f"it may use port {port}, which is that of Redis or ssh")
        except (CannotCut, BadInput, OSError) as error:
            return [f"the path from {name} to storage cannot be cut: {error}"]
        self._note(cut=endpoints)
        self.traced[subject] = found
        return []


def recorded(prefix: str) -> list[str]:
    """The names of the holds that some agent began in this boot, and has not lifted."""
    return sorted(file.stem for file in _RECORDS.glob(f"{prefix}*.json"))


def processes_of(name: str, spec: ResourceSpec, running: list[Qemu]) -> list[Qemu]:
    uuid, namesake = uuid_in(spec.xml), spec.domain or name
    if own := [each for each in running if each.uuid == uuid]:
        return own
    return [each for each in running if each.name == namesake and _is_the_guest(each, name, spec)]


def _is_the_guest(namesake: Qemu, name: str, spec: ResourceSpec) -> bool:
    if (domain := disks.live_domain(namesake.name)) is None:
        return True
    identity = Identity(namesake.uuid, first(domain))
    return domain_among(name, spec, {namesake.name: identity}) == namesake.name


def _of_slot(storage: StorageSpec, routes: Routes) -> Disks:
    return Disks([routes.place_of(storage.path)], set()) if storage.path else Disks([], set(CEPH))
