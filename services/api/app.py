"""Puts the routes together."""

from litestar import Litestar, Router
from litestar.config.compression import CompressionConfig
from litestar.datastructures import MutableScopeHeaders, State
from litestar.types import Message, Scope

from reberth.services.api import (
    auditing,
    errors,
    explaining,
    guards,
    openapi,
    pages,
    reading,
    stream,
    writing,
)
from reberth.services.api.backend import Backend

_POLICY = (
    "default-src 'none'",
    f"script-src 'self' '{pages.import_map_hash()}'",
    *(f"{kind}-src 'self'" for kind in ("style", "img", "connect")),
    *(f"{what} 'none'" for what in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",  # Turns `innerHTML` and its kin into errors.
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def application(backend: Backend) -> Litestar:
    routes = [*reading.ROUTES, *explaining.ROUTES, *auditing.ROUTES, stream.stream]
    reads = Router("/", route_handlers=routes, guards=[guards.reader])
    api = Router(
        "/v1",
        route_handlers=[reads, reading.caller, writing.events, writing.outcome],
        guards=[guards.known],
    )
    scraping = Router("/", route_handlers=[reading.scrape], guards=[guards.known, guards.reader])
    return Litestar(
        [api, scraping, pages.dashboard, pages.asset, pages.alive, pages.ready, openapi.document],
        state=State({"backend": backend}),
        exception_handlers={Exception: errors.answer},
        before_send=[_secure],
        compression_config=CompressionConfig(
            "gzip", minimum_size=64 * 1024, gzip_compress_level=1, exclude="^/v1/stream"
        ),
        openapi_config=openapi.CONFIG,
        logging_config=None,
        request_max_body_size=None,  # `writing` keeps the limit, and names it.
    )


async def _secure(message: Message, _: Scope) -> None:
    if message["type"] == "http.response.start":
        MutableScopeHeaders.from_message(message).update(_HEADERS)
