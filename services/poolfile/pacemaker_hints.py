"""Pacemaker's keys, and what to write here instead."""

from reberth.events.spec import Count

ESCALATIONS = ("stop", "block", "standby", "fence")

_FIXED = {
    "is-managed": 'for false, write state = "ignored"',
    "target-role": 'write state = "started" or state = "stopped"',
    "resource-stickiness": "resources stay where they are; failback = true moves them back",
    "allow-migrate": 'write migrate = "live", "restart" or "never"',
    "maintenance-mode": 'for true, write mode = "observe" under [pool]',
    "stonith-enabled": "a host is fenced if it has a `fence` list, and held for confirm-off if not",
    "no-quorum-policy": "leave it out; when many hosts fall silent, the controller holds",
}


def restarts(threshold: int) -> Count:
    """Pacemaker bans at the Nth failure, so N allows one restart fewer. 0 means never."""
    return threshold - 1 if 0 < threshold < 1_000_000 else "infinity"


def advice(key: str, value: object) -> str | None:
    word = str(value).strip().lower() if isinstance(value, str | int) else ""
    match key:
        case "on-fail":
            instead = _on_fail(word)
        case "migration-threshold":
            count = restarts(int(word) if word.isdecimal() and len(word) < 20 else 0)
            written = count if isinstance(count, int) else f'"{count}"'
            instead = f"under ops.monitor, write max-fail-restart = {written}"
        case "start-failure-is-fatal" if word in ("false", "no", "off", "0"):
            instead = "under ops.start, write max-fail-restart = N, the threshold less one"
        case "start-failure-is-fatal":
            instead = "leave it out, as max-fail-restart = 0 is the default under ops.start"
        case _:
            instead = _FIXED.get(key, "")
    return f"{key} is Pacemaker's key; {instead}" if instead else None


def _on_fail(action: str) -> str:
    if action == "ignore":
        return 'under the op, write max-fail-ignore = "infinity"'
    if action in ESCALATIONS:
        return f'under the op, write max-fail-restart = 0 and fail-escalation = "{action}"'
    if action == "demote":
        return "demote has no equivalent, as there are no promotable resources"
    return 'under the op, write max-fail-restart = "infinity" or a number, then a fail-escalation'
