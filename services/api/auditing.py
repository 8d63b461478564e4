"""Routes that look back: incidents, availability, and the extent and soundness of the log."""

from math import inf
from typing import Annotated

from litestar import Response, get
from litestar.params import PathParameter, QueryParameter
from msgspec import Struct
from msgspec.structs import replace

from reberth.events import chain
from reberth.events.errors import BadInput
from reberth.services.api.backend import Asking, Backend, backend_of
from reberth.services.api.reading import Count, Names, Time
from reberth.services.audit import availability, moments, verify
from reberth.services.audit.availability import Availability
from reberth.services.audit.filters import Filter
from reberth.services.audit.incidents import Incident

Name = Annotated[str | None, QueryParameter()]
Tenant = Annotated[str | None, QueryParameter(description="acme includes acme/prod.")]


class Incidents(Struct):
    incidents: list[Incident]
    earlier: int  # How many more matched, before the `last` of them.


class Extent(Struct):
    archived: int  # Entries up to here have left the server.
    last: int
    first_at: float | None  # Of the first entry that is left.


@get("/incidents", summary="Outages, oldest first, with each resource's downtime")
async def incidents(
    request: Asking,
    since: Time = None,
    until: Time = None,
    host: Names = None,
    resource: Names = None,
    last: Count = None,
    brief: Annotated[bool, QueryParameter(description="Leave out the timelines.")] = False,
) -> Incidents:
    backend = backend_of(request)

    def chosen() -> Incidents:
        start, end = _period(backend, since, until)
        wanted = Filter(resources=frozenset(resource or ())).with_former_names(backend.published)
        found = [
            replace(each, timeline=[]) if brief else each
            for each in backend.outages.incidents()
            if each.began <= end
            and start <= (each.ended or inf)
            and (not host or each.host in host)
            and (not resource or wanted.has_any(_resources_in(each), each.position))
        ]
        earlier = max(0, len(found) - last) if last else 0
        return Incidents(found[earlier:], earlier)

    return await backend.audit(chosen)


@get("/incidents/{position:int}", summary="One incident, by the entry that began it")
async def incident(request: Asking, position: Annotated[int, PathParameter()]) -> Incident:
    backend = backend_of(request)
    for each in await backend.audit(backend.outages.incidents):
        if each.position == position:
            return each
    raise BadInput("unknown-incident", f"no incident began at entry {position}, or it is archived")


@get("/availability", summary="Availability of each resource and tenant over a period")
async def uptime(
    request: Asking,
    since: Time = None,
    until: Time = None,
    tenant: Tenant = None,
    resource: Name = None,
) -> Availability:
    backend = backend_of(request)
    return await backend.audit(lambda: _report(backend, since, until, tenant, resource))


@get("/availability.csv", summary="The same, for a spreadsheet", media_type="text/csv")
async def uptime_csv(
    request: Asking,
    since: Time = None,
    until: Time = None,
    tenant: Tenant = None,
    resource: Name = None,
) -> Response[str]:
    backend = backend_of(request)
    text = await backend.audit(
        lambda: availability.as_csv(_report(backend, since, until, tenant, resource))
    )
    named = {"Content-Disposition": 'attachment; filename="availability.csv"'}
    return Response(text, media_type="text/csv", headers=named)


@get("/verify", summary="Check the hash chain, the safety invariant and the published state")
async def check(request: Asking, head: Name = None) -> verify.Report:
    """A log that fails is no HTTP error: look at `ok`. `head` is a hash that must be in it."""
    backend = backend_of(request)
    return await backend.audit(lambda: verify.server(backend.client.link, head))


@get("/log/extent", summary="Which part of the log the server has", sync_to_thread=True)
def extent(request: Asking) -> Extent:
    log = backend_of(request).log
    first = chain.decode_all(log.entries(0, 1))
    return Extent(log.base().position, log.head().position, first[0].at if first else None)


def _report(
    backend: Backend, since: str | None, until: str | None, tenant: str | None, resource: str | None
) -> Availability:
    return backend.outages.availability(*_period(backend, since, until), tenant, resource)


def _period(backend: Backend, since: str | None, until: str | None) -> tuple[float, float]:
    start, end = _time(backend, since) if since else 0.0, _time(backend, until) if until else inf
    if start > end:
        raise BadInput("bad-time", "the period ends before it begins")
    return start, end


def _time(backend: Backend, text: str) -> float:
    moment = moments.parse(text)
    if moment.at is not None:
        return moment.at
    found = chain.decode_all(backend.log.entries(max((moment.position or 0) - 1, 0), 1))
    return found[0].at if found else inf


def _resources_in(incident: Incident) -> list[str]:
    return [outage.resource for outage in incident.resources]


ROUTES = (incidents, incident, uptime, uptime_csv, check, extent)
