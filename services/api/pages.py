"""Routes that need no token: the dashboard's own files, which hold no data, and the two probes."""

from functools import cache
from importlib.resources import files
from typing import Annotated

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import PathParameter
from msgspec import Struct

from reberth.services.api.backend import Asking, backend_of
from reberth.services.api.errors import without_details

_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


class Health(Struct):
    ok: bool = True


@cache
def _files() -> dict[str, bytes]:
    folder = files("reberth.services.api") / "dashboard"
    return {
        file.name: file.read_bytes()
        for file in folder.iterdir()
        if file.name.rpartition(".")[2] in _MEDIA_TYPES
    }


def _file(name: str) -> Response[bytes]:
    if name not in _files():
        raise NotFoundException
    return Response(_files()[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


@get("/", include_in_schema=False)
async def dashboard() -> Response[bytes]:
    return _file("index.html")


@get("/dashboard/{name:str}", include_in_schema=False)
async def asset(name: Annotated[str, PathParameter()]) -> Response[bytes]:
    return _file(name)


@get("/healthz", summary="Liveness: this process answers", security=[{}])
async def alive() -> Health:
    return Health()


@get("/readyz", summary="Readiness: Redis answers too", security=[{}], sync_to_thread=True)
def ready(request: Asking) -> Health:
    """No controller is needed: events are stored without one, and the dashboard says so."""
    with without_details():
        backend_of(request).published.position()
    return Health()
