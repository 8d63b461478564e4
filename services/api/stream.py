"""Server-sent events: each log entry as it is appended, and a pulse at least once a second."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
import msgspec
from anyio import to_thread
from litestar import get
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream

from reberth.events import chain
from reberth.events.errors import ReberthError, Refused
from reberth.events.views import Vitals
from reberth.services.api import errors, guards
from reberth.services.api.backend import MOST_STREAMS, Asking, Backend, backend_of
from reberth.services.api.entries import LAST_POSITION, Brief, entry_of

_PULSE_SECONDS = 1.0
_GATHER_SECONDS = 0.05


class Pulse(msgspec.Struct):
    now: float
    archived: int  # Entries up to here have left the server.
    position: int  # How far the state is published.
    leading: bool
    vitals: Vitals | None


@get("/stream", media_type="text/event-stream", summary="Follow the log as server-sent events")
async def stream(
    request: Asking,
    after: Annotated[int | None, QueryParameter(ge=0, le=LAST_POSITION)] = None,
    resumed: Annotated[
        int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=LAST_POSITION)
    ] = None,
    brief: Brief = False,
) -> Stream:
    """`entry` events, whose id is their position, and `pulse`. An `error` ends the stream."""
    backend = backend_of(request)
    if backend.streams >= MOST_STREAMS:
        raise errors.TooFast(f"{MOST_STREAMS} open streams", 5)
    start = after if resumed is None else resumed
    if start is None:
        start = (await to_thread.run_sync(backend.log.head)).position
    headers = {"X-Accel-Buffering": "no"}  # For nginx.
    messages = _messages(request, _Follower(backend, start, brief))
    return Stream(messages, media_type="text/event-stream", headers=headers)


class _Follower:
    def __init__(self, backend: Backend, after: int, brief: bool) -> None:
        self._brief = brief
        self._backend = backend
        self._after = after
        self._hash: str | None = None
        self._patience = 0.001  # The first pulse comes at once.

    def next(self) -> bytes:
        log, published = self._backend.log, self._backend.published
        lines = log.wait(self._after, self._patience)
        self._patience = _PULSE_SECONDS
        base = log.base().position
        self._check(base, lines)
        messages = []
        for line, event in zip(lines, chain.decode_all(lines), strict=True):
            entry = _message("entry", entry_of(line, event, self._brief))
            messages.append(b"id: %d\n%s" % (event.position, entry))
            self._after, self._hash = event.position, chain.hash_of(line)
        pulse = Pulse(time.time(), base, published.position(), published.led(), published.vitals())
        return b"".join([*messages, _message("pulse", pulse)])

    def _check(self, base: int, lines: list[bytes]) -> None:
        """A gap, or a history that Redis replaced, is never passed over in silence."""
        if self._after < base:
            raise Refused("archived", f"entries up to {base} have been archived")
        if lines:
            joins = self._hash is None or chain.follows(self._hash, lines[0])
        else:
            joins = self._backend.log.head().position >= self._after
        if not joins:
            raise Refused("history-differs", f"the log no longer holds entry {self._after}")


async def _messages(request: Asking, follower: _Follower) -> AsyncIterator[bytes]:
    backend = backend_of(request)
    backend.streams += 1
    try:
        while not backend.stop.is_set():
            messages = await to_thread.run_sync(follower.next, limiter=backend.listening)
            if await guards.identify(request) is None:
                raise Refused("unauthorized", "the token was revoked")
            yield messages
            await anyio.sleep(_GATHER_SECONDS)
    except ReberthError as error:
        yield _message("error", errors.failure(error))
    finally:
        backend.streams -= 1


def _message(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
