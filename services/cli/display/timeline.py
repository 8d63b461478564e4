"""Events as a terminal shows them: position, time, sentence and cause."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from reberth.events.support.text import duration, timestamp
from reberth.services.audit.causes import Line
from reberth.services.audit.incidents import Incident, Outage
from reberth.services.cli.display import output

_NARROW = 72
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
    width = output.width()
    rendered = (part for line in lines for part in _rendered(line, width))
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


def _rendered(line: Line, width: int) -> list[str]:
    """A sentence that does not fit wraps beside its time, or under it on a narrow terminal."""
    number = "" if line.position is None else f"#{line.position}"
    moment = f"{datetime.fromtimestamp(round(line.at, 3), UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
    lead, style = f"{number:>7}  {moment}", _STYLES.get(line.type, "")
    cause = f"  (after #{line.cause})" if line.cause else ""
    if width < _NARROW:
        head = output.styled(lead.lstrip(), "dim")
        return [head, *output.wrapped(line.sentence + cause, style, indent="  ")]
    if len(f"{lead}  {line.sentence}{cause}") > width:
        return output.labelled(lead, "dim", (line.sentence + cause, style))
    parts = ((f"{lead}  ", "dim"), (line.sentence, style), (cause, "dim"))
    return ["".join(output.styled(*part) for part in parts)]


def _outage(outage: Outage) -> tuple[output.Cell, ...]:
    outcome: output.Cell = {
        "recovered": (f"running on {outage.now_on}", "good"),
        "never-down": (f"{outage.was_on} came back with it", "good"),
        "stopped": ("stopped or removed by an operator", ""),
        "open": ("not running again yet", "bad"),
    }[outage.outcome]
    bound = f"{outage.bound.replace('-', ' ')} " if outage.bound else ""
    return outage.resource, bound + duration(outage.downtime) if outage.downtime else "-", outcome
