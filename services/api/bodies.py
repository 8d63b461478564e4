"""Parse a POST body: one event, an array, JSON Lines, or CloudEvents 1.0."""

import base64
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import msgspec

from reberth.events import posting
from reberth.events.commands import Command
from reberth.events.errors import BadInput

_ATTRIBUTES = ("specversion", "id", "source", "type")


def commands_in(body: bytes, headers: Mapping[str, str]) -> list[Command]:
    """The content decides, since curl and many monitors send a wrong `Content-Type`."""
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise BadInput("bad-event", "the body must not be compressed")
    body = posting.as_utf8(body)
    if "ce-specversion" in headers:
        attributes = {name: unquote(headers.get(f"ce-{name}", "")) for name in _ATTRIBUTES}
        return _from_json([attributes | {"data": _decode(body) if body.strip() else {}}])
    if not body.strip():
        raise BadInput("bad-event", "the body is empty; post an event, an array or JSON Lines")
    try:
        document = _decode(body)
    except BadInput:
        if posting.ONE_DOCUMENT.match(body):
            raise
        return posting.parse_lines(body)
    return _from_json(document if isinstance(document, list) else [document])


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except RecursionError:
        problem = f"it is nested more than {posting.MAX_DEPTH} deep"
    except msgspec.DecodeError as error:
        problem = posting.syntax_problem(error, data)
    raise BadInput("bad-event", f"the body is not JSON: {problem}")


def _from_json(items: list[Any]) -> list[Command]:
    return posting.parse_objects(
        _unwrapped(item, number) if isinstance(item, dict) and "specversion" in item else item
        for number, item in enumerate(items, 1)
    )


def _unwrapped(envelope: dict[str, Any], number: int) -> dict[str, Any]:
    """A CloudEvent as one of ours. Its id is unique only within its source, so both are kept."""

    def wrong(problem: str) -> BadInput:
        return BadInput("bad-event", f"event {number}: {problem}")

    for name in _ATTRIBUTES:
        if not (envelope.get(name) and isinstance(envelope[name], str)):
            raise wrong(f"a CloudEvent needs {name}, as text")
    if envelope["specversion"] != "1.0":
        raise wrong("specversion must be 1.0")
    data = envelope.get("data")
    if encoded := envelope.get("data_base64"):
        try:
            data = _decode(posting.as_utf8(base64.b64decode(encoded, validate=True)))
        except (BadInput, TypeError, ValueError):
            raise wrong("data_base64 is not JSON in base64") from None
    if not isinstance(data, dict | None):
        raise wrong("data must be a JSON object")
    kind = envelope["type"].rpartition("reberth.")[2]
    return (data or {}) | {"type": kind, "id": f"{envelope['source']}#{envelope['id']}"}
