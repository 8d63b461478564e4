"""What only the running leader knows. None of it is logged, and none of it is proof."""

import math
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from reberth.events.steps import Tolerance


@dataclass(slots=True)
class Ear:
    """How one host has been sounding."""

    since: float  # Its last word, or else when this leader began to listen.
    heard_at: float | None = None  # The wall time of that word.
    trusted: bool = False  # Heard since this leader was last deaf, so its silence is its own.
    seq: int = -1
    revision: int | None = None  # None until a whole inventory has come, and after a gap.
    surveyed: int = 0  # The latest of this leader's surveys that it has answered.
    progress: dict[str, float] = field(default_factory=dict)
    forgotten: set[str] = field(default_factory=set)  # Resources it was told to let go of.
    # What the workers found during this silence.
    reads_off: bool = False
    libvirt_answers: bool | None = None
    libvirt_domains: tuple[str, ...] = ()
    silence: int = 0  # Counts its silences, so that a late finding is not taken for this one.


@dataclass(slots=True)
class Senses:
    ears: dict[str, Ear] = field(default_factory=dict)
    beating: OrderedDict[str, Ear] = field(default_factory=OrderedDict)  # Longest unheard first.
    silent: dict[str, Ear] = field(default_factory=dict)  # Two heartbeats missed, or more.
    changes: int = 0  # Rises when a host falls silent or is heard again.
    grace_until: float = -math.inf
    worst_gaps: dict[str, float] = field(default_factory=dict)
    malformed: Counter[str] = field(default_factory=Counter)
    undeclared: dict[str, float] = field(default_factory=dict)
    server_problems: tuple[str, ...] = ()
    tolerance: Tolerance | None = None

    def listen(self, host: str, now: float) -> None:
        self.ears[host] = self.beating[host] = Ear(now)

    def forget(self, host: str) -> None:
        for table in (self.ears, self.beating, self.silent, self.worst_gaps):
            table.pop(host, None)

    def restart_silence(self, host: str, now: float) -> Ear:
        ear = self.ears[host]
        ear.since = now
        if self.silent.pop(host, None):
            ear.reads_off, ear.libvirt_answers = False, None
            ear.silence += 1
            self.changes += 1
            self.beating[host] = ear
        else:
            self.beating.move_to_end(host)
        return ear
