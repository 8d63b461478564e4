"""Each host's latest report of its load. None of it is logged."""

from collections.abc import Callable
from heapq import nlargest

from msgspec.structs import replace

from reberth.events.load import STALE_AFTER, HostLoad
from reberth.services.controller.turn import Now

_BUSY = 0.5
_NAMED = 8


class Loads:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, HostLoad]] = {}
        self._contended: set[str] = set()
        self._unpublished: dict[str, HostLoad] = {}

    def take(self, now: Now, host: str, load: HostLoad) -> bool:
        """Whether that may change what balancing advises."""
        self._unpublished[host] = load = replace(load, at=now.wall)
        self._latest[host] = now.monotonic, load
        was_contended = host in self._contended
        (self._contended.add if load.contended else self._contended.discard)(host)
        return was_contended or load.contended

    def contended(self, now: float) -> bool:
        return any(now - self._latest[host][0] <= STALE_AFTER for host in self._contended)

    def usable(self, now: float, is_down: Callable[[str], bool]) -> dict[str, HostLoad]:
        """The fresh ones. A host that is down keeps its last, which tells what its guests need."""
        return {
            host: load
            for host, (at, load) in self._latest.items()
            if now - at <= STALE_AFTER or is_down(host)
        }

    def busiest(self, now: float) -> dict[str, float]:
        """Those that a plan is most likely to have passed over, and their demand per CPU."""
        fresh = self.usable(now, lambda _: False).items()
        shares = ((load.share, host) for host, load in fresh if load.full_window)
        return {host: round(share, 2) for share, host in nlargest(_NAMED, shares) if share >= _BUSY}

    def take_unpublished(self) -> dict[str, HostLoad]:
        news, self._unpublished = self._unpublished, {}
        return news
