"""What a plan is made of, as the planner proposes it and as the log stores it."""

from typing import Literal

from msgspec import Struct, field

StepOp = Literal["start", "stop", "migrate"]


class Step(Struct, frozen=True, omit_defaults=True, gc=False):
    """A start has only `to`, a stop only `source`. A move by restart is a stop and a start."""

    op: StepOp
    resource: str
    source: str | None = field(default=None, name="from")
    to: str | None = None
    after: tuple[int, ...] = ()  # Earlier steps that must be done first; the rest may overlap.
    room_for: str | None = None  # Of the stop of a preemptible resource: whose recovery needs it.


class Unplaced(Struct, frozen=True):
    resource: str
    code: str
    reason: str


class Refusal(Struct, frozen=True):
    code: str
    message: str


class Proposal(Struct, frozen=True):
    """The planner's answer, in the shape that `reberth plan --json` prints."""

    steps: tuple[Step, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()
    refused: Refusal | None = None
    proven: bool = True


class BrokenWish(Struct, frozen=True):
    """A soft rule that is not met, and the resources that are placed against it."""

    resources: tuple[str, ...]
    how: str


class Tolerance(Struct, frozen=True):
    at_least: int
    at_most: int
    witness: tuple[str, ...] | None
    stranded: tuple[Unplaced, ...] = ()  # What would stay down if the witness were lost.
