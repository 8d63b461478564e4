"""Find a time in the server's log, whose stamps run backwards where a clock was once wrong."""

from bisect import bisect_left
from collections.abc import Callable
from typing import TYPE_CHECKING

from reberth.events import chain
from reberth.events.chain import GENESIS, Head
from reberth.services.audit.moments import Moment

if TYPE_CHECKING:
    from reberth.events.redis.log import Log


class LogTimes:
    """The log is read once, to cut it into stretches that can each be searched by halves."""

    def __init__(self, log: "Log") -> None:
        self._log = log
        self._read: tuple[Head, float, tuple[int, ...]] = (GENESIS, 0.0, ())

    def around(self, since: Moment | None, until: Moment | None) -> tuple[int, int]:
        """Every event between the moments lies after one position and up to the other."""
        after, last = self._log.base().position, self._log.head().position
        if since and since.at is None:
            after = max(after, (since.position or 0) - 1)
        elif since:
            cuts = self._cuts(lambda position, at: not since.is_after(position, at))
            after = next((cut - 1 for stretch, cut in cuts if cut in stretch), last)
        if until and until.at is None:
            last = min(last, until.position or 0)
        elif until:
            cuts = self._cuts(until.is_before)
            last = max((cut - 1 for stretch, cut in cuts if cut > stretch.start), default=0)
        return after, last

    def settled(self, moment: Moment) -> Moment:
        """A time that the log passes more than once becomes the position whose stamp is nearest."""
        if (at := moment.at) is None or len(cuts := self._cuts(moment.is_before)) < 2:
            return moment
        distances = {
            cut: min(abs(self._at(each) - at) for each in (cut - 1, cut) if each in stretch)
            for stretch, cut in cuts
        }
        return Moment(position=min(distances, key=distances.__getitem__) - 1)

    def position_at(self, moment: Moment) -> int:
        """Of the last event up to and including the moment."""
        return max(self._log.base().position, self.around(None, self.settled(moment))[1])

    def _cuts(self, reached: Callable[[int, float], bool]) -> list[tuple[range, int]]:
        """Each stretch, with its first position that has `reached`, or else its end."""
        return [
            (each, each.start + bisect_left(each, True, key=lambda p: reached(p, self._at(p))))
            for each in self._stretches()
        ]

    def _at(self, position: int) -> float:
        return next((each.at for each in chain.decode_all(self._log.entries(position - 1, 1))), 0.0)

    def _stretches(self) -> list[range]:
        head, latest, set_back = self._read
        last = self._log.entries(head.position - 1, 1) if head.position else ()
        if not last or chain.hash_of(last[0]) != head.hash:  # A failover may have replaced it.
            head, latest, set_back = GENESIS, 0.0, ()
        for page in self._log.pages(head.position):
            for event in chain.decode_all(page):
                if event.at < latest:
                    set_back += (event.position,)
                latest = event.at
            head = Head(event.position, chain.hash_of(page[-1]))
        self._read = head, latest, set_back  # At once, as the API's threads share it.
        first = self._log.base().position + 1
        starts = [first, *(position for position in set_back if position > first)]
        return list(map(range, starts, [*starts[1:], head.position + 1]))
