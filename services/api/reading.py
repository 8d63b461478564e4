"""Routes that read the pool: its present state, its history and what-if plans."""

from typing import Annotated

from litestar import get
from litestar.params import PathParameter, QueryParameter
from msgspec import Struct
from msgspec.structs import replace

from reberth.events.errors import BadInput
from reberth.events.load import HostLoad
from reberth.events.steps import Proposal
from reberth.events.views import PlanView, Status
from reberth.services import console, forecast
from reberth.services.api import control_plane, entries, metrics
from reberth.services.api.backend import Asking, Backend, backend_of
from reberth.services.api.entries import LAST_POSITION, Brief, Page
from reberth.services.api.live_state import Changed
from reberth.services.api.roles import Caller
from reberth.services.audit import filters, moments
from reberth.services.audit.search import Search
from reberth.services.planner.reserve import guarded
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector import planner_input, views

_MOMENT = "A position in the log, an RFC 3339 time, or an age such as 2h."
_ANY_NAME = "Of a host, resource, rule or lease."
_WORDS = "Words that the sentence must all have, in any case."

Position = Annotated[int, QueryParameter(ge=0, le=LAST_POSITION)]
Count = Annotated[int | None, QueryParameter(ge=1, le=1000)]
Names = Annotated[list[str] | None, QueryParameter(description="Repeat it for any of several.")]
Time = Annotated[str | None, QueryParameter(description=_MOMENT)]
Hosts = Annotated[list[str], QueryParameter(name="host", description="Repeat it for several.")]


class Plans(Struct):
    plans: tuple[PlanView, ...]


class Loads(Struct):
    hosts: dict[str, HostLoad]


@get("/caller", summary="Whose token this is")
async def caller(request: Asking) -> Caller:
    return request.user


@get("/status", summary="Hosts, resources, open plans and alerts", sync_to_thread=True)
def status(request: Asking) -> Status:
    return backend_of(request).published.status()


@get("/changes", summary="What has changed in the status since a position")
async def changes(request: Asking, since: Position) -> Changed:
    """Lay it over the status of that position. Null removes; with `whole`, it replaces all."""
    backend = backend_of(request)
    return await backend.follow(lambda: backend.live.since(since, backend.published.unled()))


@get("/control-plane", summary="The leader, the workers and the members", sync_to_thread=True)
def control(request: Asking) -> control_plane.ControlPlane:
    return control_plane.read(backend_of(request).client)


@get("/load", summary="Measured load", sync_to_thread=True)
def load(request: Asking, host: Names = None) -> Loads:
    """Guests are listed only for the hosts that are named."""
    found = backend_of(request).published.load(host or ())
    return Loads(found if host else {n: replace(each, guests={}) for n, each in found.items()})


@get("/plans", summary="Open plans, and the latest that ended", sync_to_thread=True)
def plans(request: Asking) -> Plans:
    return Plans(backend_of(request).published.plans())


@get("/plans/{id:int}", summary="One plan", sync_to_thread=True)
def plan(request: Asking, id: Annotated[int, PathParameter()]) -> PlanView:
    if found := backend_of(request).published.plan(id):
        return found
    raise BadInput("unknown-plan", f"there is no plan {id}, or it ended long ago; see the log")


@get("/log", summary="Entries of the log, oldest first", sync_to_thread=True)
def log(
    request: Asking,
    first: Count = None,
    last: Count = None,
    after: Position = 0,
    before: Position = LAST_POSITION,
    host: Names = None,
    resource: Names = None,
    type: Names = None,
    actor: Names = None,
    name: Annotated[str | None, QueryParameter(description=_ANY_NAME)] = None,
    plan: Annotated[int | None, QueryParameter(ge=1, le=LAST_POSITION)] = None,
    text: Annotated[str, QueryParameter(max_length=500, description=_WORDS)] = "",
    since: Time = None,
    until: Time = None,
    brief: Brief = False,
) -> Page:
    """The `first` or the `last` that match. Pass `next` as `after` or `before` to go on."""
    if first and last:
        raise BadInput("bad-request", "give first or last, not both")
    backend = backend_of(request)
    wanted = filters.Filter(
        since=moments.parse(since) if since else None,
        until=moments.parse(until) if until else None,
        hosts=frozenset(host or ()),
        resources=frozenset(resource or ()),
        types=filters.types_named(type or ()),
        actors=frozenset(actor or ()),
    ).with_former_names(backend.published)
    if since or until:
        start, end = backend.history.times.around(wanted.since, wanted.until)
        after, before = max(after, start), min(before, end + 1)
    stored = (entries.forwards if first else entries.backwards)(backend.log, after, before)
    named = filters.Filter(resources=frozenset([name] if name else ()))
    sought = Search(
        wanted, named.with_former_names(backend.published), plan, text.casefold().split()
    )
    return entries.page(stored, sought.matches, first or last or 100, brief)


@get("/replay", summary="The status at a past moment")
async def replay(
    request: Asking, at: Annotated[str, QueryParameter(description=_MOMENT)]
) -> Status:
    backend, moment = backend_of(request), moments.parse(at)
    return await backend.think(lambda: views.status(backend.history.state(moment)))


@get("/previews/failure", summary="The recovery that would follow if these hosts failed")
async def failure(request: Asking, hosts: Hosts) -> forecast.Forecast:
    backend = backend_of(request)
    return await backend.think(
        lambda: forecast.of_live_pool(
            backend.history.state(), hosts, backend.published.led(), backend.published.load()
        )
    )


@get("/previews/drain", summary="What a drain of these hosts would do")
async def drain(request: Asking, hosts: Hosts) -> Proposal:
    backend = backend_of(request)
    return await backend.think(lambda: guarded.drain(_situation(backend), hosts))


@get("/console", summary="The command that opens a guest's console")
async def open_console(
    request: Asking,
    resource: Annotated[str, QueryParameter()],
    kind: Annotated[console.Kind | None, QueryParameter()] = None,
) -> console.Console:
    backend = backend_of(request)
    return await backend.follow(
        lambda: backend.live.read(lambda state: console.locate(state, resource, kind))
    )


@get("/metrics", summary="For Prometheus", media_type=metrics.MEDIA_TYPE, sync_to_thread=True)
def scrape(request: Asking) -> bytes:
    return metrics.scrape(backend_of(request).client)


def _situation(backend: Backend) -> PlannerInput:
    return replace(backend.live.read(planner_input.situation), load=backend.published.load())


ROUTES = (status, changes, control, load, plans, plan, log, replay, failure, drain, open_console)
