"""The failure ladder as a pure function: ignore some, restart some, then escalate."""

import math
from typing import Literal, NamedTuple

from reberth.events.reports import Severity
from reberth.events.spec import Count, Escalation, Op, ResourceSpec


class Rung(NamedTuple):
    action: Escalation | Literal["restart", "retry"]
    words: str


def rung(spec: ResourceSpec, op: Op, count: int, severity: Severity = "soft") -> Rung:
    """What failure number `count` of this op on one host leads to."""
    if op == "migrate":
        return Rung("retry", "it stays where it is")
    ignored, restarts, escalation = _ladder(spec, op)
    if severity == "fatal" and op != "stop":
        return Rung("stop", "stop, as no host can run it as it is configured")
    if severity == "unsafe":
        return Rung("stop", "not started, as that could lose data")
    if severity == "hard" and op != "stop":
        return Rung("ban", "ban, as this host cannot run it")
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


def back_off(streak: int) -> float:
    """Seconds before the next try: none after a first failure, then 1, 2, 4 and up to 60."""
    return 0.0 if streak < 2 else min(60.0, 2.0 ** min(streak - 2, 6))
