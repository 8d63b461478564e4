"""Shared storage: the slots on it, and a host's path to it."""

from collections.abc import Callable

from reberth.events.slots import SlotFault
from reberth.services.agent.slots import operations
from reberth.services.agent.slots.layout import HEADER, Beat, Header, Record, beat_sector
from reberth.services.agent.slots.operations import SlotOutcome, SlotTask
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.recorder import Violation


class _Medium:
    def __init__(self, sectors: dict[int, Record]) -> None:
        self._sectors = sectors

    def read(self, sector: int) -> Record | None:
        return self._sectors.get(sector)

    def write(self, sector: int, record: Record) -> None:
        self._sectors[sector] = record

    def format(self, header: Header) -> None:
        self._sectors.setdefault(HEADER, header)


def use_slots(host: Host, task: SlotTask, reply: Callable[[SlotOutcome], None]) -> None:
    """With no path it hangs, and lands whenever the path is back, whoever still cares."""
    if host.path_cut or not host.has_storage:
        host.hung_io.append(lambda: use_slots(host, task, reply))
        return
    if task.spec.path in host.hidden:
        reply(SlotFault("missing", "no such directory"))
        return
    media = host.site.media if host.clones is None else host.clones
    sectors = media.setdefault(task.spec.path or task.spec.rbd or "", {})
    reply(operations.perform(task, _Medium(sectors)))


def disclaims_its_watchdog(host: Host) -> bool:
    """By the last beat that it wrote to any of its slots."""
    sector = beat_sector(host.ledger.assignment.slot)
    beats = (sectors.get(sector) for sectors in host.site.media.values())
    return any(isinstance(beat, Beat) and beat.health.disclaimed for beat in beats)


def cut(host: Host) -> None:
    if host.has_storage:
        host.has_storage, host.cut_at = False, host.site.clock.now


def mend(host: Host) -> None:
    host.has_storage = True
    _retry(host)


def clone(*hosts: Host) -> None:
    """From now on they share a copy of their own, with the same header."""
    clones = {name: dict(sectors) for name, sectors in hosts[0].site.media.items()}
    for host in hosts:
        host.clones = clones


def _retry(host: Host) -> None:
    if host.has_storage and not host.path_cut:
        host.land_writes()
    waiting, host.hung_io = host.hung_io, []
    for effect in waiting:
        effect()


def freeze(host: Host) -> str | None:
    for guest in host.guests.values():
        if guest.spec.is_guest and not guest.frozen:
            guest.frozen = True
            if not guest.incoming:
                host.site.recorder.asked("pause", host.name, guest.name).ok = True
                host.site.recorder.saw(f"{guest.name} is frozen on {host.name}")
    host.path_cut = host.can_cut_path
    return None if host.path_cut else "its path to storage cannot be cut"


def thaw(host: Host) -> None:
    for guest in host.guests.values():
        if guest.frozen and not guest.incoming:
            if guest.overtaken_on:
                again = f"{guest.name} resumes on {host.name} after running on {guest.overtaken_on}"
                raise Violation("double-run", again)
            host.site.recorder.asked("resume", host.name, guest.name).ok = True
            host.site.recorder.saw(f"{guest.name} resumes on {host.name}")
        guest.frozen = False
    host.path_cut = False
    _retry(host)
