"""Measured load. CPU is in whole CPUs, memory in MiB, and pressure a share of the time.

Demand is the CPU that was used plus the CPU that was waited for.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from reberth.events.support.text import counted

SAMPLE_EVERY = 10.0
WINDOW = 150.0
LONG_WINDOW = 4 * WINDOW
STALE_AFTER = 3.5 * SAMPLE_EVERY

Cause = Literal["cpu", "memory", "soft-rule"]

_ABSURD = 2**40
_STALLED = 0.1
_LITTLE_FREE = 0.1  # With more, the pressure comes from some cgroup's own limit.


class GuestLoad(Struct, frozen=True, omit_defaults=True, gc=False):
    cpu: float  # These three are of the latest sample.
    wait: float
    memory: int
    demand: float  # The mean of the window.
    new: bool = False  # It came during the window.
    migrated: int | None = None  # Seconds since it came by migration.


class HostLoad(Struct, frozen=True, gc=False):
    cpus: int
    memory: int
    cpu: float  # These five are of the latest sample.
    wait: float
    memory_free: int
    cpu_pressure: float
    memory_pressure: float
    demand: float  # The mean of the window, for the guests that are there now.
    peak: float  # In the long window.
    shortage: float  # CPUs that were lacking all through the window, or again and again for longer.
    lasting_memory_pressure: float
    full_window: bool
    guests: dict[str, GuestLoad]
    at: float = 0.0  # When the leader heard it.

    @property
    def is_plausible(self) -> bool:
        """An agent may be faulty, and one host's figures are used in every recovery."""
        figures = [each for each in astuple(self) if each is not self.guests]
        for guest in self.guests.values():
            figures += guest.cpu, guest.wait, guest.memory, guest.demand
        return self.cpus > 0 and min(figures) >= 0 and sum(figures) < _ABSURD

    @property
    def share(self) -> float:
        return self.demand / self.cpus

    @property
    def short_of_cpu(self) -> bool:
        return self.full_window and self.shortage > 0

    @property
    def short_of_memory(self) -> bool:
        stalled = self.full_window and self.lasting_memory_pressure >= _STALLED
        return stalled and self.memory_free < _LITTLE_FREE * self.memory

    @property
    def contended(self) -> bool:
        return self.short_of_cpu or self.short_of_memory


class HostFigures(Struct, frozen=True):
    """A host as a move found it, with the earlier moves of its plan counted in."""

    demand: float
    cpus: int
    memory_free: int
    memory_pressure: float


class AdviceView(Struct, frozen=True):
    resources: tuple[str, ...]
    source: str
    to: str
    reason: str


class Advice(Struct, frozen=True, omit_defaults=True):
    """One balancing move, and the figures that it rests on."""

    resources: tuple[str, ...]  # Several, if a rule keeps them together.
    source: str
    to: str
    cause: Cause
    demand: float = 0.0
    memory: int = 0
    at_source: HostFigures | None = None
    at_destination: HostFigures | None = None

    def view(self) -> AdviceView:
        return AdviceView(self.resources, self.source, self.to, self.reason)

    @property
    def reason(self) -> str:
        here, there = self.at_source, self.at_destination
        if self.cause == "soft-rule" or not (here and there):
            return "a soft rule is not met"
        if self.cause == "memory":
            return (
                f"{self.source} stalls for memory {here.memory_pressure:.0%} of the time; this "
                f"frees {self.memory:,} MiB, and {self.to} has {there.memory_free:,} MiB free"
            )
        return (
            f"demand on {self.source} is {here.demand:g} of {counted(here.cpus, 'CPU')}; this "
            f"takes {self.demand:g} to {self.to}, where it is {there.demand:g} of {there.cpus}"
        )
