"""`reberth why`."""

from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from reberth.events.log import Log
from reberth.events.words import listing, unknown
from reberth.services.audit import causes
from reberth.services.cli import output, server, timeline
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.planner.explain import explain
from reberth.services.projector import views
from reberth.services.projector.outlook import situation
from reberth.services.projector.state import State

MOST_HOSTS = 40  # Beyond this, hosts with the same answer share a row.


def why(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A resource or a host.")],
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Explain how a resource or host stands, and the events that led there.

    For a resource, also its rung on the failure ladder, and why it is or is not on each host.
    """
    with server.connect(redis, prefix) as client:
        state = server.live_state(client)
        if name in state.resources:
            answer, leads = _of_resource(state, name)
        elif name in state.hosts:
            answer, leads = _of_host(state, name)
        else:
            raise unknown("name", name, [*state.resources, *state.hosts])
        story = causes.from_log(Log(client.link), name, *leads)
    alerts = [views.alert_view(alert) for alert in state.alerts.values() if alert.subject == name]
    if json:
        output.document({"name": name, **answer, "alerts": alerts, "causes": story})
        return
    (_show_resource if answer["kind"] == "resource" else _show_host)(name, answer)
    for alert in alerts:
        output.paragraph(f"Alert {alert.code}: {alert.message}", "bad")
    if story:
        output.say()
        output.say("HOW IT CAME TO THIS", "dim")
        timeline.show(story)


def _of_resource(state: State, name: str) -> tuple[dict[str, Any], list[int | None]]:
    resource = state.resources[name]
    failures = sorted(resource.all_failures(), key=lambda failure: failure.position)
    answer = {
        "kind": "resource",
        **asdict(views.resource_view(state, name)),
        "rungs": [{"rung": failure.rung, "message": failure.message} for failure in failures],
        "hosts": explain(situation(state), name),
    }
    holders = [state.hosts[host] for host in resource.holds]
    return answer, [resource.cause, *(host.cause for host in holders if host.state != "up")]


def _of_host(state: State, name: str) -> tuple[dict[str, Any], list[int | None]]:
    host = state.hosts[name]
    view = views.host_views(state, [name])[name]
    return {"kind": "host", **asdict(view), "holds": list(host.holds)}, [host.cause]


def _show_resource(name: str, answer: dict[str, Any]) -> None:
    rungs = {each["rung"]: each["message"] for each in answer["rungs"]}
    place = f" on {answer['host']}" if answer["host"] else ""
    because = f": {answer['reason']}" if answer["reason"] and answer["reason"] not in rungs else ""
    output.paragraph(f"{name} is {answer['state']}{place}{because}", "bold")
    for rung, message in rungs.items():
        output.paragraph(rung + (f" ({message})" if message else ""), "warn")
    rows = list(answer["hosts"].items())
    if len(rows) > MOST_HOSTS:
        alike: dict[str, list[str]] = {}
        for host, said in rows:
            alike.setdefault(said, []).append(host)
        rows = [(listing(hosts, most=1), said) for said, hosts in alike.items()]
    if rows:
        output.say()
        output.table(["host", "standing"], rows)


def _show_host(name: str, answer: dict[str, Any]) -> None:
    because = f": {answer['reason']}" if answer["reason"] else ""
    output.paragraph(f"{name} is {answer['state']}{because}", "bold")
    output.paragraph(f"It holds {listing(answer['holds'], most=20) or 'nothing'}.")
