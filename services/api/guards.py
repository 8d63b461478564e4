"""Guards that find out who is asking, and put the `Caller` in `request.user`."""

import re
import time

from anyio import to_thread
from litestar.handlers import BaseRouteHandler

from reberth.events.errors import Refused
from reberth.services.api.backend import Connection, backend_of
from reberth.services.api.errors import without_details
from reberth.services.api.options import is_loopback
from reberth.services.api.roles import Caller

_ANONYMOUS = Caller(None, "viewer")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


async def known(connection: Connection, _: BaseRouteHandler) -> None:
    caller = await identify(connection)
    address = connection.client.host if connection.client else ""
    spender = caller.name if caller and caller.name else f"from {address}"
    backend_of(connection).requests.spend(spender, 1, time.monotonic())
    if caller is None:
        given = "authorization" in connection.headers
        raise Refused(
            "unauthorized", "the token is wrong or revoked" if given else "this needs a token"
        )
    connection.scope["user"] = caller


async def reader(connection: Connection, _: BaseRouteHandler) -> None:
    if connection.user.role == "host":
        raise Refused("forbidden", "a host's token may post for its host, and not read the pool")


async def identify(connection: Connection) -> Caller | None:
    """Tokens are looked up each time, so revoking one takes effect at once, on every server."""
    if (header := connection.headers.get("authorization")) is None:
        return _ANONYMOUS if _is_local_read(connection) else None
    scheme, _, secret = header.partition(" ")
    if scheme.lower() != "bearer":
        return None
    with without_details():
        return await to_thread.run_sync(backend_of(connection).tokens.caller, secret.strip())


def _is_local_read(connection: Connection) -> bool:
    """Loopback is not proof enough: a proxy connects from it, and so does any page in a browser.

    A page that points its own name at 127.0.0.1 (DNS rebinding) still sends that name as `Host`.
    """
    options, headers = backend_of(connection).options, connection.headers
    named = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")
    return (
        connection.scope.get("method") == "GET"
        and not options.private
        and is_loopback(options.address[0])
        and is_loopback(named)
        and not any(name in headers for name in _PROXY_HEADERS)
        and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )
