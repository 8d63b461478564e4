"""Routes that say how one thing stands and what led there, now or at a past moment."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from litestar import get
from litestar.params import QueryParameter
from msgspec import Struct
from msgspec.structs import replace

from reberth.events import facts
from reberth.events.errors import BadInput
from reberth.services.api import details
from reberth.services.api.backend import Asking, Backend, backend_of
from reberth.services.api.entries import LAST_POSITION
from reberth.services.api.reading import Time
from reberth.services.audit import causes, moments
from reberth.services.audit.search import terms_of
from reberth.services.planner import explain
from reberth.services.projector.planner_input import situation
from reberth.services.projector.state import State

T = TypeVar("T")
Name = Annotated[str, QueryParameter()]
Number = Annotated[int, QueryParameter(ge=1, le=LAST_POSITION)]


class Causes(Struct):
    causes: list[causes.Line]


class Destinations(Struct):
    hosts: list[explain.Destination]


@get("/why/resource", summary="A resource, its failure policy, and what led to its state")
async def resource(request: Asking, name: Name, at: Time = None) -> details.AboutResource:
    backend = backend_of(request)
    (about, leads), end = await _asked(backend, at, lambda state: details.of_resource(state, name))
    story = await backend.think(lambda: causes.from_log(backend.log, name, *leads, before=end))
    return replace(about, causes=story)


@get("/why/host", summary="A host, its fence devices, storage and uplinks, and what led there")
async def host(request: Asking, name: Name, at: Time = None) -> details.AboutHost:
    backend = backend_of(request)
    (about, leads), end = await _asked(backend, at, lambda state: details.of_host(state, name))
    story = await backend.think(lambda: causes.from_log(backend.log, name, *leads, before=end))
    return replace(about, causes=story)


@get("/why/rule", summary="A rule as it is declared, and what led to its state")
async def rule(request: Asking, name: Name, at: Time = None) -> details.AboutRule:
    backend = backend_of(request)
    about, end = await _asked(backend, at, lambda state: details.of_rule(state, name))
    return replace(about, causes=await backend.think(lambda: _since_declared(backend, name, end)))


@get("/why/lease", summary="A lease as it is declared, and what led to its state")
async def lease(request: Asking, name: Name, at: Time = None) -> details.AboutLease:
    backend = backend_of(request)
    about, end = await _asked(backend, at, lambda state: details.of_lease(state, name))
    return replace(about, causes=await backend.think(lambda: _since_declared(backend, name, end)))


@get("/why/plan", summary="A plan, whether it can be cancelled, and what led to it")
async def planned(request: Asking, id: Number, at: Time = None) -> details.AboutPlan:
    backend = backend_of(request)
    (about, leads), _ = await _asked(backend, at, lambda state: details.of_plan(state, id))
    return replace(about, causes=await backend.follow(lambda: causes.behind(backend.log, *leads)))


@get("/why/entry", summary="An entry of the log, and those that led to it", sync_to_thread=True)
def entry(request: Asking, position: Number) -> Causes:
    if story := causes.behind(backend_of(request).log, position):
        return Causes(story)
    raise BadInput("unknown-entry", f"the log has no entry {position}, or it is archived")


@get("/destinations", summary="Each host that could take a resource, and why the others cannot")
async def destinations(request: Asking, resource: Name, at: Time = None) -> Destinations:
    """Rules, leases and room. The failover guard speaks only to a `migrate` with `dry_run`."""
    backend = backend_of(request)
    pool, _ = await _asked(backend, at, situation)
    return Destinations(await backend.think(lambda: explain.destinations(pool, resource)))


async def _asked(backend: Backend, at: str | None, question: Callable[[State], T]) -> tuple[T, int]:
    """The answer, and the first position that it knows nothing of."""

    def answer(state: State) -> tuple[T, int]:
        return question(state), state.position + 1

    if at is None:
        return await backend.follow(lambda: backend.live.read(answer))
    moment = moments.parse(at)
    return await backend.think(lambda: answer(backend.history.state(moment)))


def _since_declared(backend: Backend, name: str, before: int) -> list[causes.Line]:
    """The latest declaration of a rule or lease, and the latest event about it."""
    leads: list[int] = []
    for event in causes.mentions(backend.log, name, before):
        if name in terms_of(event):
            leads[1:] = [event.position]
            if isinstance(event, facts.PoolChanged):
                break
    return causes.behind(backend.log, *leads)


ROUTES = (resource, host, rule, lease, planned, entry, destinations)
