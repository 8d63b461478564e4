"""Routes that post events and return their outcomes."""

import time
from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated

import anyio
from anyio import to_thread
from litestar import Response, get, post
from litestar.params import QueryParameter
from msgspec import Struct

from reberth.events.commands import Outcome
from reberth.events.errors import BadInput, Refused, TimedOut
from reberth.events.redis.server import Unavailable
from reberth.services.api.backend import Asking, Backend, backend_of
from reberth.services.api.bodies import commands_in
from reberth.services.api.roles import signed

Wait = Annotated[
    float, QueryParameter(ge=0, le=60, description="Seconds to wait for the controller's answer.")
]


class Stored(Struct):
    ids: tuple[str, ...]
    stored: int
    repeated: int
    outcomes: list[Outcome]  # With `wait`: the answers so far, in the order of `ids`.


@post("/events", status_code=HTTPStatus.ACCEPTED, summary="Post events and commands")
async def events(request: Asking, wait: Wait = 0) -> Response[Stored]:
    """One event, an array, JSON Lines or CloudEvents: all are stored, or none.

    The status is 202 once they are stored, or 200 if all were answered within `wait`.
    """
    backend, caller = backend_of(request), request.user
    if caller.role == "viewer":
        raise Refused("forbidden", "a viewer's token cannot post")
    body = await _body(request, backend.options.max_body_mib)
    batch = await to_thread.run_sync(lambda: signed(caller, commands_in(body, request.headers)))
    backend.events.spend(str(caller.name), len(batch), time.monotonic())
    receipt = await to_thread.run_sync(backend.client.post, batch)
    outcomes = await _answers(backend, receipt.ids, wait) if wait else []
    status = HTTPStatus.OK if len(outcomes) == len(batch) else HTTPStatus.ACCEPTED
    return Response(
        Stored(receipt.ids, receipt.stored, receipt.repeated, outcomes), status_code=status
    )


@get("/outcome", summary="The controller's answer to a posted event")
async def outcome(request: Asking, id: Annotated[str, QueryParameter()], wait: Wait = 0) -> Outcome:
    backend = backend_of(request)
    if not id.startswith(request.user.id_prefix):
        raise Refused("forbidden", f"this token reads only ids that begin {request.user.id_prefix}")
    await _answers(backend, [id], wait)
    try:
        return await to_thread.run_sync(backend.client.outcome, id)
    except TimedOut as unanswered:
        raise Refused("no-outcome", unanswered.message) from None


async def _body(request: Asking, most_mib: int) -> bytes:
    most, body = most_mib * 2**20, bytearray()
    if (request.content_length or 0) <= most:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                break
        else:
            return bytes(body)
    raise BadInput("too-large", f"a body may be at most {most_mib} MiB")


async def _answers(backend: Backend, ids: Sequence[str], wait: float) -> list[Outcome]:
    """Polled, so that callers who wait hold no thread."""
    answers: list[Outcome] = []

    def collect() -> None:
        for id in ids[len(answers) :]:
            answers.append(backend.client.outcome(id))

    deadline, pause = time.monotonic() + wait, 0.005
    while True:
        try:
            await to_thread.run_sync(collect)
            return answers
        except (TimedOut, Unavailable):  # They are stored, whatever has happened to Redis since.
            if time.monotonic() >= deadline or backend.stop.is_set():
                return answers
        await anyio.sleep(pause := min(2 * pause, 0.2))
