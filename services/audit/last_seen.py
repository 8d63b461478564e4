"""When a host or a resource was last known to be running, as far as the log can tell."""

from typing import Literal, NamedTuple

from reberth.events import facts
from reberth.events.facts import Event

Bound = Literal["at-most", "at-least"]  # What a downtime is, if it is not exact.

CATCHING_UP = 6.0  # What a new leader learns this soon may have happened while nobody led.


class Sighting(NamedTuple):
    at: float
    bound: Bound | None = None


class LastSeen:
    def __init__(self) -> None:
        self._elected_at = 0.0
        self._unled_since: float | None = None  # Before that election.
        self._silent: dict[str, Sighting] = {}  # By host.
        self._heard_again: dict[str, float] = {}

    def follow(self, event: Event, previous_at: float) -> None:
        match event:
            case facts.LeaderElected():
                last = min(max(event.last_led or 0.0, previous_at), event.at)
                if last and (self._unled_since is None or not self._is_early(last)):
                    self._unled_since = last
                self._elected_at = event.at
            case facts.HostSilent(seconds=0) | facts.HostReturned():
                self._heard_again[event.host] = event.at
            case facts.HostSilent() if not self._silence(event.host, event.at):
                began = event.at - event.seconds - 1  # The log has whole seconds.
                self._silent[event.host] = self._unled(began) or Sighting(began, "at-most")
                self._heard_again.pop(event.host, None)
            case facts.HostJoined():
                self._silent.pop(event.host, None)

    def of_lost_host(self, event: facts.HostLost) -> Sighting:
        if event.last_heartbeat is not None:
            return Sighting(event.last_heartbeat)
        began = event.at - event.silent_for
        unled = self._unled(min(began, self._elected_at))
        return self._silence(event.host, event.at) or unled or Sighting(began, "at-least")

    def of_rebooted_host(self, host: str, at: float) -> Sighting:
        """Its new boot may be heard a moment before it is known for one."""
        return self._silence(host, at, CATCHING_UP) or self._unled(at) or Sighting(at, "at-least")

    def of_failed_resource(self, event: facts.OpFailed) -> Sighting:
        found_late = event.op == "monitor" and not event.posted and self._unled(event.at)
        return found_late or Sighting(event.at)

    def _silence(self, host: str, at: float, margin: float = 0.0) -> Sighting | None:
        over = host in self._heard_again and self._heard_again[host] + margin <= at
        return None if over else self._silent.get(host)

    def _unled(self, at: float) -> Sighting | None:
        if self._unled_since is None or not self._is_early(at):
            return None
        return Sighting(min(self._unled_since, at), "at-most")

    def _is_early(self, at: float) -> bool:
        return at < self._elected_at + CATCHING_UP
