"""Rate limits: a token bucket for each caller."""

from reberth.events.errors import BadInput
from reberth.services.api.errors import TooFast

BURST_SECONDS = 5
_MOST_CALLERS = 10_000


class Limit:
    """Not thread-safe: use it on the event loop."""

    def __init__(self, rate: int, what: str) -> None:
        self._rate = rate
        self._what = what
        self._paid_until: dict[str, float] = {}  # The least recently admitted caller comes first.

    def spend(self, caller: str, amount: int, now: float) -> None:
        if amount > (most := self._rate * BURST_SECONDS):
            raise BadInput("too-large", f"the rate limit allows {most:,} {self._what} at once")
        paid_until = max(self._paid_until.get(caller, now), now) + amount / self._rate
        if (wait := paid_until - now - BURST_SECONDS) > 1e-6:
            raise TooFast(f"{self._rate:,} {self._what} a second", wait)
        self._paid_until.pop(caller, None)
        self._paid_until[caller] = paid_until
        if len(self._paid_until) > _MOST_CALLERS:
            del self._paid_until[next(iter(self._paid_until))]
