"""Routes that need no token: the console's own files, which hold no data, and the two probes."""

import base64
import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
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
    "mjs": "text/javascript",
    "svg": "image/svg+xml",
}


class Health(Struct):
    ok: bool = True


@cache
def _files() -> dict[str, bytes]:
    return dict(_files_in(files("reberth.services.api") / "dashboard", ""))


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for each in folder.iterdir():
        if each.is_dir():
            yield from _files_in(each, f"{prefix}{each.name}/")
        elif each.name.rpartition(".")[2] in _MEDIA_TYPES:
            yield prefix + each.name, each.read_bytes()


def import_map_hash() -> str:
    """An import map can only be inline, so the Content-Security-Policy names it by its hash."""
    [text] = re.findall(rb'<script type="importmap">(.*?)</script>', _files()["index.html"], re.S)
    return f"sha256-{base64.b64encode(sha256(text).digest()).decode()}"


def _file(name: str) -> Response[bytes]:
    if name not in _files():
        raise NotFoundException
    return Response(_files()[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


@get("/", include_in_schema=False)
async def dashboard() -> Response[bytes]:
    return _file("index.html")


@get("/dashboard/{name:path}", include_in_schema=False)
async def asset(name: Annotated[str, PathParameter()]) -> Response[bytes]:
    return _file(name.removeprefix("/"))


@get("/healthz", summary="Liveness: this process answers", security=[{}])
async def alive() -> Health:
    return Health()


@get("/readyz", summary="Readiness: Redis answers too", security=[{}], sync_to_thread=True)
def ready(request: Asking) -> Health:
    """No controller is needed: events are stored without one, and the console says so."""
    with without_details():
        backend_of(request).published.position()
    return Health()
