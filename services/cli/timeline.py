"""Events as a terminal shows them: position, time, sentence and cause."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from reberth.events.words import duration, timestamp
from reberth.services.audit.causes import Line
from reberth.services.audit.incidents import Incident, Outage
from reberth.services.cli import output

_STYLES = {
    "alert.raised": "warn",
    "command.refused": "warn",
    "resource.pending": "warn",
    "history.doubted": "warn",
    "host.lost": "bad",
    "host.fenced": "bad",
    "op.failed": "bad",
    "command.accepted": "bold",
}


def show(lines: Iterable[Line]) -> None:
    rendered = map(_rendered, lines)
    while batch := list(islice(rendered, 500)):
        output.show(batch)


def show_incident(incident: Incident) -> None:
    span = "still open" if incident.ended is None else duration(incident.ended - incident.began)
    output.say(f"{incident.title}, {timestamp(incident.began)} ({span})", "bold")
    show(incident.timeline)
    if incident.resources:
        output.say()
        output.table(("resource", "down for", "outcome"), map(_outage, incident.resources))
    output.say()


def _rendered(line: Line) -> str:
    number = "" if line.position is None else f"#{line.position}"
    moment = f"{datetime.fromtimestamp(round(line.at, 3), UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
    lead = output.styled(f"{number:>7}  {moment}  ", "dim")
    cause = output.styled(f"  (after #{line.cause})", "dim") if line.cause else ""
    return lead + output.styled(line.sentence, _STYLES.get(line.type, "")) + cause


def _outage(outage: Outage) -> tuple[output.Cell, ...]:
    outcome: output.Cell = {
        "recovered": (f"running on {outage.now_on}", "good"),
        "never-down": (f"{outage.was_on} came back with it", "good"),
        "stopped": ("stopped or removed by an operator", ""),
        "open": ("not running again yet", "bad"),
    }[outage.outcome]
    return outage.resource, duration(outage.downtime) if outage.downtime else "-", outcome
