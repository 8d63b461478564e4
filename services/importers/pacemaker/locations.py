"""Location scores as rules. Of their sum, a positive one never binds and a negative one forbids."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from reberth.events.spec import RuleSpec
from reberth.services.importers.pacemaker.reading import INFINITY, Reading, truth


class _Place(NamedTuple):
    id: str
    resources: tuple[str, ...]
    hosts: list[str]
    score: int


class Locations:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.places: list[_Place] = []
        self.scores: dict[str, Counter[str]] = defaultdict(Counter)
        self.banned: dict[str, set[str]] = defaultdict(set)
        self.unsure: set[str] = set()  # A constraint that was left out may add to their scores.

    def add(self, id: str, resources: tuple[str, ...], hosts: list[str], score: int) -> None:
        self.places.append(_Place(id, resources, hosts, score))
        for name in resources:
            self.scores[name].update(dict.fromkeys(hosts, score))
            if score == -INFINITY:
                self.banned[name].update(hosts)

    def finish(self) -> None:
        reading = self.reading
        for place in self.places:
            if place.score < 0:
                self._avoid(place)
            else:
                options = {"hosts": dict.fromkeys(place.hosts, place.score)}
                reading.add_rule(
                    place.id, RuleSpec("location", place.resources, False, options=options)
                )
        for name, by_host in self.scores.items():
            if max(by_host.values()) > max(0, reading.stickiness[name]) < INFINITY:
                reading.change(name, failback=True)
        if not truth(reading.properties.get("symmetric-cluster"), True):
            for name in reading.top_level:
                self._opt_in(name, reading.members[name])

    def _forbids(self, name: str, host: str) -> bool:
        if host in self.banned[name]:
            return True
        here = self.reading.resources[name].host == host
        if here and name in self.unsure:
            return False
        score = self.scores[name][host] if name in self.scores else 0
        return score + (self.reading.stickiness[name] if here else 0) < 0

    def _avoid(self, place: _Place) -> None:
        """Strict for the hosts whose sums stay negative, and a wish for the rest."""
        reading, names = self.reading, place.resources
        forbidden = [h for h in place.hosts if all(self._forbids(name, h) for name in names)]
        if len(forbidden) == len(reading.hosts):
            self._ground(place.id, names)
        elif forbidden:
            options = {"hosts": [host for host in reading.hosts if host not in forbidden]}
            reading.add_rule(place.id, RuleSpec("location", names, options=options))
        if forbidden == place.hosts:
            return
        if others := {host: -place.score for host in reading.hosts if host not in place.hosts}:
            rule = RuleSpec("location", names, False, options={"hosts": others})
            reading.add_rule(place.id, rule)
        elif not forbidden:
            reading.warn(place.id, "avoids every node alike, and was left out")

    def _opt_in(self, id: str, unit: list[str]) -> None:
        reading = self.reading
        named = {host for name in unit for host in self.scores.get(name, ())}
        for name in unit:
            host = reading.resources[name].host
            if name in self.unsure and host and host not in named:
                named.add(host)
                reading.warn(name, f"may stay on {host}; add its other hosts to {id}-opt-in")
        hosts = [
            host
            for host in reading.hosts
            if host in named and not all(self._forbids(name, host) for name in unit)
        ]
        if hosts:
            rule = RuleSpec("location", tuple(unit), options={"hosts": hosts})
            reading.add_rule(f"{id}-opt-in", rule)
        else:
            self._ground(id, unit)

    def _ground(self, subject: str, resources: Iterable[str]) -> None:
        names = list(resources)
        unsure = not self.unsure.isdisjoint(names)
        for name in names:
            if unsure:
                self.reading.ignore(name, "only a constraint that was left out could let it run")
            elif self.reading.resources[name].state != "ignored":
                self.reading.warn(subject, f"{name} may run on no node, so it is declared stopped")
                self.reading.change(name, state="stopped")
