"""`reberth why`."""

import shlex
from typing import Annotated, NamedTuple

import typer
from msgspec.structs import asdict

from reberth.events.redis.log import Log
from reberth.events.support.text import listing, unknown
from reberth.events.views import DomainState
from reberth.services.audit import causes
from reberth.services.cli import server
from reberth.services.cli.display import output, tables, timeline
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.planner.explain import explain
from reberth.services.projector import unprotected, views
from reberth.services.projector.index import index_of
from reberth.services.projector.planner_input import situation
from reberth.services.projector.state import State

MOST_HOSTS = 40  # Beyond this, hosts with the same answer share a row.


class Explanation(NamedTuple):
    document: dict[str, object]
    lines: list[str]
    leads: list[int | None]  # Positions in the log from which to follow the causes back.


def why(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A resource, host or domain.")],
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Explain how a resource or host stands, and the events that led there.

    For a resource, also its rung on the failure ladder, and why it is or is not on each host.
    """
    with server.connect(redis, prefix) as client:
        state = server.live_state(client)
        name, answer = explained(state, name)
        story = causes.from_log(Log(client.link), name, *answer.leads)
    alerts = [views.alert_view(alert) for alert in state.alerts.values() if alert.subject == name]
    if json:
        output.document({"name": name, **answer.document, "alerts": alerts, "causes": story})
        return
    output.show(answer.lines)
    for alert in alerts:
        output.paragraph(f"Alert {alert.code}: {alert.message}", "bad")
    if story:
        output.show(["", output.styled("HOW IT CAME TO THIS", "dim")])
        timeline.show(story)


def explained(state: State, name: str) -> tuple[str, Explanation]:
    """A guest is found by its domain's name too, so the name that was meant is returned."""
    if name in state.resources:
        return name, of_resource(state, name)
    if name in state.hosts:
        return name, of_host(state, name)
    found = {host: unprotected.on(state, host) for host in state.hosts}
    if places := {host: domains[name] for host, domains in found.items() if name in domains}:
        return name, of_unprotected(name, places)
    if guest := index_of(state).by_domain.get(name):
        return guest, of_resource(state, guest)
    domains = (domain for each in found.values() for domain in each)
    raise unknown("name", name, [*state.resources, *state.hosts, *domains])


def of_unprotected(name: str, places: dict[str, DomainState]) -> Explanation:
    where = listing(f"{how.replace('-', ' ')} on {host}" for host, how in places.items())
    lines = output.wrapped(f"{name} is an unprotected domain, {where}.", "bold")
    remedy = f"`reberth protect {shlex.quote(name)}` takes it in, with no restart."
    lines += output.wrapped(f"Nothing restarts it if it or its host fails. {remedy}")
    return Explanation({"kind": "unprotected", "hosts": places}, lines, [])


def of_resource(state: State, name: str) -> Explanation:
    resource, view = state.resources[name], views.resource_view(state, name)
    failures = sorted(resource.all_failures(), key=lambda failure: failure.position)
    hosts = explain(situation(state), name)
    lines = output.wrapped(tables.standing(name, view), "bold")
    for failure in failures:
        lines += output.wrapped(f"{failure.rung} ({failure.message or 'no message'})", "warn", "  ")
    lines += ["", *output.columns(["host", "standing"], _rows(hosts))]
    rungs = [{"rung": failure.rung, "message": failure.message} for failure in failures]
    silent = [state.hosts[host] for host in resource.holds if state.hosts[host].state != "up"]
    return Explanation(
        {"kind": "resource", **asdict(view), "rungs": rungs, "hosts": hosts},
        lines,
        [resource.cause, *(host.cause for host in silent)],
    )


def of_host(state: State, name: str) -> Explanation:
    host, view = state.hosts[name], views.host_views(state, [name])[name]
    notes = "; ".join(tables.host_notes(view))
    lines = output.wrapped(f"{name} is {view.state}" + (f": {notes}" if notes else ""), "bold")
    lines += output.wrapped(f"It holds {listing(host.holds, most=20) or 'nothing'}.")
    return Explanation(
        {"kind": "host", **asdict(view), "holds": list(host.holds)}, lines, [host.cause]
    )


def _rows(hosts: dict[str, str]) -> list[tuple[str, str]]:
    if len(hosts) <= MOST_HOSTS:
        return list(hosts.items())
    alike: dict[str, list[str]] = {}
    for host, said in hosts.items():
        alike.setdefault(said, []).append(host)
    return [(listing(names, most=1), said) for said, names in alike.items()]
