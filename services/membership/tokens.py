"""The token that `invite` prints and `join` takes."""

import base64
import zlib
from typing import Self

import msgspec

from reberth.events.errors import BadInput
from reberth.services.membership.roster import Endpoint

LIFETIME = 3 * 3600
_MARK = "rbj1"


class Token(msgspec.Struct, frozen=True, array_like=True):
    services: list[Endpoint]
    pin: bytes  # The SHA-256 of the authority's certificate.
    secret: bytes
    witness: bool

    def __str__(self) -> str:
        """Letters and digits only, so that a double click selects it and no shell minds it."""
        body = msgspec.msgpack.encode(self)
        checked = body + zlib.crc32(body).to_bytes(4)
        return _MARK + base64.b32encode(checked).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> Self:
        text = "".join(text.split())  # A terminal or a mail may have wrapped it.
        letters = text.removeprefix(_MARK).upper()
        try:
            body = base64.b32decode(letters + "=" * (-len(letters) % 8))[:-4]
            token = msgspec.msgpack.decode(body, type=cls)
        except (ValueError, msgspec.DecodeError):
            token = None
        if token is None or str(token) != text:
            remedy = "copy all that `reberth invite` printed"
            raise BadInput("bad-token", f"the token is cut short or altered; {remedy}")
        return token
