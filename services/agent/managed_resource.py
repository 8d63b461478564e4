"""One resource in the agent's charge: what it was told, and what was seen of it."""

from collections.abc import Mapping
from math import inf

from msgspec.structs import replace

from reberth.events.drivers import DRIVERS
from reberth.events.orders import Order
from reberth.events.reports import Cause, Seen
from reberth.events.spec import ResourceSpec
from reberth.services.agent.ledger import Record
from reberth.services.agent.tasks import Finding, Work, WorkOp
from reberth.services.domains.identity import Identity, domain_among, uuid_in

PRESENT = ("running", "failed")


def domain_of(resource: str, spec: ResourceSpec) -> str:
    return spec.domain or resource


class ManagedResource:
    def __init__(self, name: str, spec: ResourceSpec, seen: Seen) -> None:
        self.name = name
        self.spec = spec
        self.seen = seen
        self.managed = False  # False when forgotten, or merely being probed for.
        self.monitored = False
        self.ran = False
        self.stop_failed = False
        self.domain = domain_of(name, spec) if spec.is_guest else None
        self.uuid = uuid_in(spec.xml)
        self.permitted = False  # The start gate lets it through.
        self.waiting: Order | None = None  # Accepted, and not yet begun.
        self.ordered: Order | None = None  # Being carried out.
        self.busy: Work | None = None
        self.wanted: WorkOp | None = None  # A look to take as soon as it is free.
        self.due = inf
        self.start_cut_short = False  # By the last agent's end, so its start period is still owed.
        self.healthy_by = 0.0  # When its start period ends.
        self.looked = 0  # The serial of the latest finished work.
        self.changed = 0  # What began at or before this serial is out of date.

    @classmethod
    def recall(cls, name: str, record: Record) -> "ManagedResource":
        entry = cls(name, record.spec or ResourceSpec(), record.seen)
        entry.managed = record.spec is not None
        entry.monitored, entry.ran = record.monitored, record.ran
        entry.stop_failed, entry.healthy_by = record.stop_failed, record.healthy_by
        entry.uuid, entry.permitted = record.permit or entry.uuid, bool(record.permit)
        if entry.open and entry.seen.op == "forget":
            entry.forget()
        elif entry.open:
            entry.seen = replace(entry.seen, result="interrupted")
            entry.start_cut_short = entry.seen.op == "start"
            entry.monitored &= entry.seen.op != "stop"  # If it is gone, that is no failure.
        if entry.managed and entry.seen.result == "interrupted":
            entry.wanted = "watch"  # What the last agent began may still be going on.
            entry.monitored &= entry.seen.state != "stopped"
            entry.doubt()
        return entry

    def record(self, offered: Order | None = None) -> Record:
        """What to store; with `offered`, as it will be once that order is accepted."""
        past = self.monitored, self.ran, self.stop_failed
        if offered:
            spec = self._spec_for(offered)
            permit = (uuid_in(spec.xml) or self.uuid) if self._permitted_by(offered) else ""
            return Record(spec, self._opened(offered), *past, permit, self.healthy_by)
        permit = self.uuid if self.permitted else ""
        return Record(
            self.spec if self.managed else None, self.seen, *past, permit, self.healthy_by
        )

    def identify(self, domains: Mapping[str, Identity]) -> None:
        """Find its domain among the host's. It may have been renamed."""
        if not self.spec.is_guest:
            self.domain, self.uuid = None, ""
            return
        self.domain = domain_among(self.name, self.spec, domains)
        known = domains.get(self.domain)
        self.uuid = (known and known.uuid) or uuid_in(self.spec.xml)

    @property
    def open(self) -> bool:
        return self.seen.op is not None and self.seen.result is None

    @property
    def starting(self) -> bool:
        return any(order and order.op == "start" for order in (self.waiting, self.ordered))

    @property
    def may_run(self) -> bool:
        return self.seen.state != "stopped" or self.stop_failed

    @property
    def settling(self) -> bool:
        """A `watch` is to come or under way. It lasts as long as whatever it waits for."""
        return "watch" in (self.wanted, self.busy and self.busy.op)

    def shown(self, blind: bool) -> Seen:
        if blind or (self.seen.state == "stopped" and self.starting):
            return replace(self.seen, state="unknown", cause=None)
        startable = self.permitted and self.seen.state == "stopped" and bool(self.uuid)
        return replace(self.seen, startable=True) if startable else self.seen

    def doubt(self) -> None:
        if self.seen.state == "stopped":
            self.seen = replace(self.seen, state="unknown", cause=None)

    def accept(self, order: Order) -> None:
        self.spec, self.seen = self._spec_for(order), self._opened(order)
        self.waiting, self.managed, self.permitted = order, True, self._permitted_by(order)

    def _permitted_by(self, order: Order) -> bool:
        return order.op == "start" or (self.permitted and order.op not in ("migrate", "forget"))

    def _opened(self, order: Order) -> Seen:
        seen = self.seen
        kept = Seen(seen.state, peer=order.peer, cause=seen.cause, paused=seen.paused)
        awaiting = seen.awaiting_health and order.op in ("watch", "migrate")
        return replace(kept, generation=order.generation, op=order.op, awaiting_health=awaiting)

    def _spec_for(self, order: Order) -> ResourceSpec:
        """A new definition must not make us lose sight of what runs under the old one."""
        old, new = self.spec, order.spec
        if order.op == "forget":
            return old
        if not self.managed or (self.seen.state == "stopped" and not self.starting):
            return new
        if self.uuid and self.uuid == uuid_in(new.xml):
            return new
        if (old.driver, old.domain, old.agent) != (new.driver, new.domain, new.agent):
            return old
        return replace(new, params=old.params) if self.ran and old.params != new.params else new

    def conclude(self, order: Order, found: Finding) -> None:
        """Take the outcome of an order, which a later one may have overtaken."""
        if order.op in ("start", "stop") and found.result != "unreachable":
            self.stop_failed = order.op == "stop" and found.state != "stopped"
        found = self._believed(found)
        state, result = found.state, found.result
        if order.op == "stop" and result == "ok" and state != "stopped":
            result = "failed"
        cause = found.cause if state == "stopped" and order.op in ("migrate", "watch") else None
        if result == "unreachable":
            self.monitored &= order.op in ("migrate", "watch")
        else:
            self.monitored = order.op == "start" or state in PRESENT
        self._set(replace(self.seen, state=state, cause=cause, paused=found.paused))
        if order.op == "start" and state == "stopped" and not self.starting:
            self.permitted = False
        if order.generation == self.seen.generation:
            message = found.message if result != "ok" or state == "failed" else ""
            self.seen = replace(
                self.seen,
                result=result,
                severity=found.severity,
                message=message,
                fault=found.fault,
            )

    def stopped_unordered(self, found: Finding, cause: Cause) -> None:
        """The agent's own stop, for a quarantine or a shutdown, is no failure of the resource."""
        self.stop_failed = found.state != "stopped" or found.result != "ok"
        if found.result != "unreachable":
            self.monitored &= self.stop_failed
            state = self._believed(found).state
            self._set(replace(self.seen, state=state, cause=cause if state == "stopped" else None))

    def begin_start_period(self, now: float) -> None:
        self.start_cut_short = False
        if self.spec.health and self.spec.start_period:
            self.healthy_by = now + self.spec.start_period
            self.seen = replace(self.seen, awaiting_health=self.seen.state == "running")

    def observe_health(self, found: Finding, now: float) -> bool:
        """Take a monitor of the start period, and say whether that is news."""
        if now < self.healthy_by and (found.unhealthy or found.paused):
            return self.observe(Finding("running", paused=found.paused), monitor=False)
        self.seen = replace(self.seen, awaiting_health=False)
        self.observe(found, monitor=True)
        return True

    def _believed(self, found: Finding) -> Finding:
        """After a failed stop, an OCF monitor's "not running" does not say that nothing is left."""
        if (
            self.stop_failed
            and found.state == "stopped"
            and DRIVERS[self.spec.driver].stop_can_leave_remains
        ):
            return Finding("failed", message="its last stop failed")
        return found

    def forget(self) -> None:
        self.managed = self.monitored = self.stop_failed = False
        self.wanted = None
        self.seen = replace(self.seen, result="ok")

    def observe(self, found: Finding, monitor: bool) -> bool:
        """Take what a monitor or a lesser look found, and say whether that is news."""
        found = self._believed(found)
        seen, state = self.seen, found.state
        if state == seen.state == "running" and found.paused != seen.paused:
            self.seen = replace(seen, paused=found.paused)
            return True
        if state == seen.state and not (monitor and state in ("stopped", "failed")):
            resumed = self.managed and state in PRESENT and not self.monitored
            self.monitored |= resumed
            return resumed
        if not self.managed:
            self.managed, self.seen = True, Seen("stopped", seen.generation)
        if state == "running" and seen.state == "failed" and not monitor and self.spec.health:
            return False  # Only a monitor asks the health command.
        if self.monitored and state in ("stopped", "failed"):
            self._fail(found)
        else:
            message = self.seen.message or found.message
            self._set(
                replace(self.seen, state=state, cause=None, message=message, paused=found.paused)
            )
            self.monitored = state in PRESENT or (self.monitored and state == "unknown")
        return True

    def _fail(self, found: Finding) -> None:
        seen, cause = self.seen, None
        if found.state == "stopped":
            cause = "crashed" if seen.state == "stopped" else found.cause or "crashed"
        seen = replace(seen, state=found.state, cause=cause, paused=False)
        if cause not in (None, "crashed"):
            self.monitored = False
        elif seen.result == "failed":
            seen = replace(seen, failures=seen.failures + 1)
        else:
            message = found.message or ("it is not running" if cause else "it is unwell")
            seen = replace(
                seen, failures=seen.failures + 1, severity=found.severity, message=message
            )
        self._set(seen)

    def _set(self, seen: Seen) -> None:
        ended = seen.state in ("stopped", "failed")
        self.seen = replace(seen, awaiting_health=False) if ended else seen
        if seen.state == "running" or seen.cause in ("migrated", "vanished"):
            self.permitted = seen.state == "running" or self.starting
        afresh = seen.state == "incoming" or (seen.state == "stopped" and seen.cause != "crashed")
        self.ran = seen.state == "running" or (self.ran and not afresh)
