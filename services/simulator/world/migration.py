"""Simulate a live migration. As in libvirt, it goes on even if its caller has gone."""

from collections.abc import Callable

from reberth.services.simulator.world.definitions import Domain
from reberth.services.simulator.world.hosts import Guest, Host

_NOTICED_WITHIN = 20.0
CALLED_OFF = "its migration was called off"


class Migration:
    """One migration. `done` gets the error, or None. An error does not say where the guest is."""

    def __init__(
        self,
        guest: Guest,
        source: Host,
        to: Host,
        done: Callable[[str | None], None],
        by_hand: bool = False,
    ) -> None:
        self._guest, self._source, self._to, self._done = guest, source, to, done
        self._copy = Guest(guest.name, guest.spec, True, by_hand, guest.stray, guest.uuid)
        self._by_hand = by_hand
        self._site = source.site
        self._over = False

    def begin(self, seconds: float, doomed: str | None = None) -> None:
        name, clock = self._guest.name, self._site.clock
        self._end_job = self._source.begin_job(name)
        unwatched = self._to.agent is None and self._to.gate_refuses(self._copy.uuid)
        if not self._linked() or name in self._to.guests or unwatched or self._has_snapshots():
            clock.after(1.0, lambda: self._end(f"{self._to.name} does not take the guest"))
            return
        if domain := self._source.domains.get(self._copy.uuid):
            self._to.domains.departed.pop(self._copy.uuid, None)
            self._to.domains.setdefault(self._copy.uuid, Domain()).live = domain.live
        self._to.admit(self._copy)
        self._to.tell_agent(self._copy)
        self._guest.cut_short = lambda: self._abort(CALLED_OFF)
        self._copy_for(seconds, doomed)

    def _has_snapshots(self) -> bool:
        """libvirt refuses such a guest. The agent puts them aside first."""
        domain = self._source.domains.get(self._copy.uuid)
        return self._by_hand and bool(domain and domain.snapshots)

    def _carry_definition(self) -> None:
        uuid = self._copy.uuid
        left, arrived = self._source.domains.get(uuid), self._to.domains.get(uuid)
        if left and arrived and not self._by_hand:
            arrived.persistent = left.persistent or arrived.persistent
            if self._at(self._source) is self._guest and self._source.agent:
                self._source.domains.depart(uuid)

    def _linked(self) -> bool:
        return all(
            end.connected and end.libvirt_up and not end.path_cut
            for end in (self._source, self._to)
        )

    def _at(self, host: Host) -> Guest | None:
        return host.guests.get(self._guest.name)

    def _intact(self) -> bool:
        ends = (self._at(self._source), self._at(self._to))
        stalled = any(end.lacks_storage(self._guest.spec) for end in (self._source, self._to))
        return self._linked() and not stalled and ends == (self._guest, self._copy)

    def _copy_for(self, seconds: float, doomed: str | None) -> None:
        if self._over:
            return
        if not self._intact():
            self._abort("the migration was cut off while copying")
        elif seconds > 0:
            stretch = min(seconds, _NOTICED_WITHIN)
            self._site.clock.after(stretch, lambda: self._copy_for(seconds - stretch, doomed))
        elif doomed:
            self._abort(doomed)
        else:
            self._guest.cut_short = None
            self._site.clock.after(self._site.timing.takes("switchover"), self._hand_over)

    def _hand_over(self) -> None:
        """Cut off now, the destination resumes the guest if the last page had got through."""
        problem = None if self._intact() else "the migration was cut off in switchover"
        received = self._at(self._to) is self._copy
        if problem and not (received and self._site.timing.toss()):
            self._abort(problem)
            return
        self._carry_definition()
        self._source.lose(self._guest, "vanished" if problem else "migrated", flushed=True)
        self._copy.hung = self._guest.hung
        self._copy.incoming, self._copy.migrated_at = False, self._site.clock.now
        self._to.admit(self._copy)
        self._to.tell_agent(self._copy)
        self._end(problem)

    def _abort(self, problem: str) -> None:
        if self._linked():
            self._drop_copy()
        else:
            self._site.clock.after(self._site.timing.takes("linger"), self._drop_copy)
        self._end(problem)

    def _drop_copy(self) -> None:
        self._to.lose(self._copy, "vanished")

    def _end(self, problem: str | None) -> None:
        self._over, self._guest.cut_short = True, None
        self._done(problem)
        self._end_job()
