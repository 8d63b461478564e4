"""Turn every failure into `{"error": {"code", "message"}}`, as the command line does."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from msgspec import Struct

from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.redis.server import Unavailable
from reberth.events.steps import Refusal

_BY_CODE = {
    "unauthorized": HTTPStatus.UNAUTHORIZED,
    "forbidden": HTTPStatus.FORBIDDEN,
    "too-large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "unknown-host": HTTPStatus.NOT_FOUND,
    "unknown-resource": HTTPStatus.NOT_FOUND,
    "unknown-plan": HTTPStatus.NOT_FOUND,
    "unknown-rule": HTTPStatus.NOT_FOUND,
    "unknown-lease": HTTPStatus.NOT_FOUND,
    "unknown-entry": HTTPStatus.NOT_FOUND,
    "unknown-incident": HTTPStatus.NOT_FOUND,
    "no-outcome": HTTPStatus.NOT_FOUND,
    "rate-limited": HTTPStatus.TOO_MANY_REQUESTS,
}
_BY_KIND = {
    BadInput: HTTPStatus.BAD_REQUEST,
    Refused: HTTPStatus.CONFLICT,
    Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
}


class Failure(Struct):
    error: Refusal


class TooFast(Refused):
    def __init__(self, limit: str, wait: float) -> None:
        self.wait = math.ceil(wait)
        super().__init__("rate-limited", f"the limit is {limit}; try again in {self.wait} s")


@contextmanager
def without_details() -> Iterator[None]:
    """For callers who are not known yet: they are not told where Redis is."""
    try:
        yield
    except Unavailable as error:
        raise Unavailable(error.code, f"the server cannot use Redis ({error.code})") from None


def failure(error: ReberthError) -> Failure:
    return Failure(Refusal(error.code, error.message))


def answer(request: Request[Any, Any, Any], error: Exception) -> Response[Failure]:
    if isinstance(error, ReberthError):
        return _ours(error)
    if isinstance(error, HTTPException) and error.status_code < 500:
        return _the_frameworks(error)
    structlog.get_logger().error("request failed", path=request.url.path, exc_info=error)
    return _ours(ReberthError("internal", "the server failed; its log says why"))


def _ours(error: ReberthError) -> Response[Failure]:
    kinds = (status for kind, status in _BY_KIND.items() if isinstance(error, kind))
    status = _BY_CODE.get(error.code) or next(kinds, HTTPStatus.INTERNAL_SERVER_ERROR)
    headers = {}
    if isinstance(error, TooFast):
        headers["Retry-After"] = str(error.wait)
    if status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(failure(error), status_code=status, headers=headers)


def _the_frameworks(error: HTTPException) -> Response[Failure]:
    message = error.detail
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        message = "; ".join(f"{each.get('key')}: {each['message']}" for each in error.extra)
    code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
    body = Failure(Refusal(code, message))
    return Response(body, status_code=error.status_code, headers=error.headers)
