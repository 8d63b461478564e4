"""Which hosts the leader hears. None of it is logged, and none of it is proof."""

import math
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from reberth.events.jobs import HostPower
from reberth.events.slots import SlotFault, SlotReading


@dataclass(slots=True)
class HostLiveness:
    """What has been heard from one host, and when."""

    since: float  # Its last report, or else when this leader began to listen.
    earlier: float = 0.0  # Silence that leaders had listened to before that.
    booted_at: float = -math.inf  # When this leader saw it come back from a reboot.
    heard_at: float | None = None  # The wall time of that report.
    trusted: bool = False  # Heard since the leader last lost contact, so its silence is its own.
    seq: int = -1  # A report up to this one is late, or a repeat.
    revision: int | None = None  # None until a whole inventory has come, and after a gap.
    echo: str | None = None
    surveyed: int = 0  # The latest of this leader's surveys that it has answered.
    witnessed: int | None = 0  # As in its latest heartbeat.
    progress: dict[str, float] = field(default_factory=dict)
    ends_in: dict[str, float] = field(default_factory=dict)
    forget_pending: bool = False  # It still monitors a resource that was removed from the pool.
    storage: dict[str, SlotFault | None] = field(default_factory=dict)  # As in its last heartbeat.
    readings: tuple[SlotReading, ...] = ()  # Of other hosts' slots, likewise.
    duties: tuple[int, int] | None = None  # The stamp of its slot duties, likewise.
    has_its_duties: bool = False  # Those are the latest.
    remembered: float | None = None  # A position of the log. None: no heartbeat yet.
    acted_on: int = 0  # The log position in its latest inventory.
    # What the workers found during this silence.
    power: HostPower = "unknown"
    hypervisor_answers: bool | None = None
    listed_domains: tuple[str, ...] = ()
    slot_advances: bool = False  # As other hosts found.
    silence: int = 0  # Counts its silences, so that a late finding is not taken for this one.
    prove_after: int = 0  # A proof from before this position of the log is too old.

    @property
    def silent_since(self) -> float:
        """As if the time in which no leader listened had not been."""
        return self.since - self.earlier

    @property
    def reads_off(self) -> bool:
        """Its devices say so, and nothing says otherwise."""
        return self.power == "off" and not (self.hypervisor_answers or self.slot_advances)

    @property
    def looks_off(self) -> bool:
        """Enough to fence a host that holds nothing, though a later level may read on."""
        return self.power in ("off", "disputed") and not (
            self.hypervisor_answers or self.slot_advances
        )

    def forget_findings(self) -> None:
        self.power, self.hypervisor_answers, self.listed_domains = "unknown", None, ()
        self.slot_advances = False
        self.silence += 1


@dataclass(slots=True)
class Liveness:
    by_host: dict[str, HostLiveness] = field(default_factory=dict)
    # Longest unheard first.
    beating: OrderedDict[str, HostLiveness] = field(default_factory=OrderedDict)
    silent: dict[str, HostLiveness] = field(default_factory=dict)  # Two heartbeats missed, or more.
    changes: int = 0  # Rises when a host falls silent or is heard again.
    caught_up: bool = True
    worst_gaps: dict[str, float] = field(default_factory=dict)
    malformed: Counter[str] = field(default_factory=Counter)
    undeclared: dict[str, float] = field(default_factory=dict)
    server_problems: tuple[str, ...] = ()

    def listen(self, host: str, now: float, earlier: float, seq: int) -> None:
        self.by_host[host] = self.beating[host] = HostLiveness(now, earlier, seq=seq)

    def hears(self, host: str) -> bool:
        return host in self.beating and self.beating[host].trusted

    def forget(self, host: str) -> None:
        for table in (self.by_host, self.beating, self.silent, self.worst_gaps):
            table.pop(host, None)

    def fall_silent(self, host: str) -> None:
        if signs := self.beating.pop(host, None):
            self.silent[host] = signs
            self.changes += 1

    def restart_silence(self, host: str, now: float, earlier: float = 0.0) -> HostLiveness:
        signs = self.by_host[host]
        signs.since, signs.earlier = now, earlier
        if self.silent.pop(host, None):
            signs.forget_findings()
            self.changes += 1
            self.beating[host] = signs
        else:
            self.beating.move_to_end(host)
        return signs
