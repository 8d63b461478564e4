"""Whether the hosts of a storage all see one medium.

Two hosts do if each reads at once a beat that the other wrote after the check began. A clone, a
cache or a lagging mirror cannot show that. One host is compared with each of the others.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from reberth.events import watchdog_timing
from reberth.events.commands import Inspect
from reberth.events.reports import Inspected
from reberth.events.slots import SlotFault, Watch
from reberth.events.support.text import counted, listing
from reberth.services.onboarding.findings import Finding
from reberth.services.projector.state import State

Ask = Callable[[Inspect], Mapping[str, Inspected]]
Count = tuple[int, int]

_LOOKS = 12  # For a new beat, half an interval apart.
_MOST_GROUPS = 8
_REMEDIES = {
    "blank": "Mount the same storage there as on the other hosts. A new one is formatted shortly.",
    "missing": "Mount or attach it there, or list the hosts that have it in the storage's `hosts`.",
    "foreign": "Give the storage a place that nothing else uses.",
    "torn": "Check the storage for damage, and give the slots a new place.",
}


class Check:
    def __init__(
        self, state: State, storage: str, ask: Ask, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._state, self._storage, self._ask, self._sleep = state, storage, ask, sleep
        self._problems: dict[str, Finding] = {}

    def findings(self) -> Iterator[Finding]:
        spec, storage = self._state.spec.storage[self._storage], self._storage
        hosts = {name: host for name, host in self._state.hosts.items() if spec.serves(name)}
        for name, host in hosts.items():
            if host.state != "up" or host.agent_left:
                remedy = "Run `reberth doctor` again once it does."
                self._unchecked(name, "its agent does not report", remedy)
        groups = self._group(self._new_beats([n for n in hosts if n not in self._problems]))
        yield from self._problems.values()
        if len(groups) > 1:
            message = f"{storage} is not one medium: {' | '.join(map(listing, groups))} differ"
            remedy = "Give each host the same export, LUN or Ceph cluster, with no cache or copy."
            yield Finding("problem", "storage-differs", message, remedy, storage)
        elif len(hosts) == 1:
            message = f"only {listing(hosts)} uses {storage}, so nobody can read its slot"
            yield Finding("warning", "storage-unshared", message, "Add a second host.", storage)
        elif not self._problems:
            message = f"{counted(len(hosts), 'host')} write to one and the same {storage}"
            yield Finding("ok", "storage", message, subject=storage)

    def _new_beats(self, hosts: list[str]) -> dict[str, Count]:
        """For each host, a beat that it has written since it was first asked."""
        first: dict[str, Count] = {}
        new: dict[str, Count] = {}
        faults: dict[str, SlotFault] = {}
        for look in range(_LOOKS):
            if not hosts:
                break
            if look:
                self._sleep(watchdog_timing.interval(self._state.spec.settings) / 2)
            faults = {}
            for host, beats in self._read(hosts, ()).items():
                if isinstance(own := beats[host], SlotFault):
                    faults[host] = own
                elif own > first.setdefault(host, own):
                    new[host] = own
            hosts = [host for host in hosts if host not in new and host not in self._problems]
        for host in hosts:
            self._unusable(host, faults.get(host, SlotFault("unreadable", "its slot stands still")))
        return dict(sorted(new.items()))

    def _group(self, new: Mapping[str, Count]) -> list[list[str]]:
        groups: list[list[str]] = []
        left = list(new)
        while left and len(groups) < _MOST_GROUPS:
            first, *left = left
            seen = self._read([first], left) if left else {first: {}}
            seen |= self._read(left, [first]) if left and seen else {}
            if first in seen:
                alike = [
                    host
                    for host in left
                    if host in seen
                    and _has(seen[host][first], new[first])
                    and _has(seen[first][host], new[host])
                ]
                groups.append([first, *alike])
                left = [host for host in left if host in seen and host not in alike]
        for host in left:
            self._unchecked(host, "too many hosts differ", "Mend those, and try again.")
        return groups

    def _read(
        self, readers: Sequence[str], owners: Sequence[str]
    ) -> dict[str, Mapping[str, Count | SlotFault]]:
        """What each reader finds in its own slot and in those. One that cannot tell is left out."""
        known = self._state.hosts
        slots = tuple(
            Watch(self._storage, name, known[name].slot, known[name].identity, known[name].boot)
            for name in owners
        )
        answers = self._ask(Inspect(hosts=tuple(readers), storage=self._storage, slots=slots))
        for host in readers:
            if host not in answers:
                remedy = "Look for a mount that hangs there, or raise --timeout."
                self._unchecked(host, "it did not answer in time", remedy)
            elif not {host, *owners} <= answers[host].beats.keys():
                remedy = "Upgrade its agent. If the storage is new, try again."
                self._unchecked(host, "its agent does not know that storage", remedy)
            elif owners and isinstance(own := answers[host].beats[host], SlotFault):
                self._unusable(host, own)
        return {host: answers[host].beats for host in readers if host not in self._problems}

    def _unchecked(self, host: str, why: str, remedy: str) -> None:
        message = f"{self._storage} was not checked on {host}: {why}"
        self._problems[host] = Finding("problem", "not-inspected", message, remedy, host)

    def _unusable(self, host: str, fault: SlotFault) -> None:
        message = f"{host} has no working slot on {self._storage}: {fault.detail}"
        remedy = _REMEDIES.get(fault.kind, "Mend that host's way to the storage.")
        self._problems[host] = Finding("problem", "no-slot", message, remedy, host)


def _has(seen: Count | SlotFault, written: Count) -> bool:
    return not isinstance(seen, SlotFault) and seen >= written
