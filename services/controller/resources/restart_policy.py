"""Decides what a failure leads to: ignore some, restart some, then escalate. Nothing here acts."""

import math
from typing import Literal, NamedTuple

from reberth.events.facts import OpFailed
from reberth.events.reports import Severity
from reberth.events.spec import Count, Escalation, Op, ResourceSpec

STOP_RETRIES = 11  # With their back-off, about five minutes.
STREAK_ENDS = 600.0  # A resource that lasts this long is restarted at once again.
CRASH_LOOP = 5  # Failures in a row.
_LONGEST_WAIT: dict[Op, float] = {"monitor": 900.0, "start": 300.0, "stop": 60.0, "migrate": 0.0}


class Rung(NamedTuple):
    action: Escalation | Literal["restart", "retry"]
    words: str


def rung(
    spec: ResourceSpec, op: Op, count: int, severity: Severity = "soft", streak: int = 1
) -> Rung:
    """What failure number `count` of this op on one host leads to, the last `streak` in a row."""
    if op == "migrate":
        return Rung("retry", "it stays where it is")
    ignored, restarts, escalation = _ladder(spec, op)
    if severity == "fatal" and op != "stop":
        return Rung("stop", "stop, as no host can run it as it is configured")
    if severity == "unsafe":
        return Rung("stop", "not started, as that could lose data")
    if severity == "hard" and op != "stop":
        return Rung("ban", "ban, as this host cannot run it")
    if op == "stop" and not spec.op(op).is_written:
        count, restarts = streak, STOP_RETRIES
    again = "retry" if op == "stop" else "restart"
    if count <= ignored:
        return Rung(
            "ignore", _progress("ignored", count, ignored, again if restarts else escalation)
        )
    if count <= ignored + restarts:
        return Rung("restart", _progress(again, count - int(ignored), restarts, escalation))
    return Rung(escalation, "ignored" if escalation == "ignore" else escalation)


def _ladder(spec: ResourceSpec, op: Op) -> tuple[float, float, Escalation]:
    declared = spec.op(op)
    restarts: Count = "infinity" if op == "monitor" else 0
    escalation: Escalation = "fence" if op == "stop" else "ban"
    if spec.ha == "none" and op == "monitor":
        restarts, escalation = 0, "stop"
    if declared.max_fail_restart is not None:
        restarts = declared.max_fail_restart
    ignored = _number(declared.max_fail_ignore)
    return ignored, _number(restarts), declared.fail_escalation or escalation


def _number(count: Count) -> float:
    return math.inf if count == "infinity" else count


def _progress(what: str, number: int, most: float, then: str) -> str:
    return f"{what} {number}" + ("" if most == math.inf else f" of {most:.0f}, then {then}")


def back_off(op: Op, streak: int) -> float:
    """Seconds before the next try: none after a first failure, then 1, 2, 4 and so on."""
    return 0.0 if streak < 2 else min(_LONGEST_WAIT[op], 2.0 ** min(streak - 2, 10))


def recent_for(failure: OpFailed) -> float:
    """For how long after a failure another counts as the next in a row."""
    return back_off(failure.op, failure.streak) + STREAK_ENDS


def is_forgivable(spec: ResourceSpec, failure: OpFailed) -> bool:
    """It keeps the resource off a host, or off all, by no policy that the operator wrote."""
    if failure.unsafe or spec.op(failure.op).is_written:
        return False
    return failure.action in ("ban", "fence") or (failure.action == "stop" and spec.ha != "none")


def forgiven_after(failure: OpFailed) -> float:
    """5 s, and twice as long for each round of failures."""
    return min(5.0 * 2.0 ** min(failure.streak - 1, 10), _LONGEST_WAIT["start"])
