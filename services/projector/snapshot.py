"""The state as bytes, so that a controller need not replay the whole log."""

import msgspec

from reberth.events.errors import ReberthError
from reberth.events.facts import FORMAT_VERSION
from reberth.services.projector.state import State


class _Envelope(msgspec.Struct):
    v: int
    state: msgspec.Raw


def encode(state: State) -> bytes:
    return msgspec.json.encode({"v": FORMAT_VERSION, "state": state})


def decode(data: bytes) -> State:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.v > FORMAT_VERSION:
            message = f"the snapshot has format version {envelope.v}; upgrade Reberth to read it"
            raise ReberthError("newer-format", message)
        return msgspec.json.decode(envelope.state, type=State)
    except msgspec.DecodeError as error:
        raise ReberthError("bad-snapshot", f"the snapshot cannot be read: {error}") from error
