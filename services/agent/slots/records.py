"""A record as the bytes of a sector.

    magic (8) | CRC-32 of all that follows (4) | sector (4) | length (2) | JSON | zeros

Numbers are big-endian. All but the zeros lie in the first 512 bytes, which every disk writes whole.
"""

import struct
import zlib

import msgspec

from reberth.events.slots import SlotFault
from reberth.services.agent.slots.layout import SECTOR, Record, SlotError

_MAGIC = b"Reberth1"
_SEAL = struct.Struct(">8sI")
_PLACE = struct.Struct(">IH")
_ROOM = 512 - _SEAL.size - _PLACE.size
_ZEROS = bytes(SECTOR)
_from_json = msgspec.json.Decoder(Record).decode


def encode(sector: int, record: Record) -> bytes:
    text = msgspec.json.encode(record)
    if len(text) > _ROOM:
        detail = f"a record of {len(text)} bytes does not fit in the {_ROOM} that a sector has"
        raise SlotError(SlotFault("unreadable", detail))
    body = (_PLACE.pack(sector, len(text)) + text).ljust(SECTOR - _SEAL.size, b"\0")
    return _SEAL.pack(_MAGIC, zlib.crc32(body)) + body


def decode(sector: int, data: bytes) -> Record | None:
    if data == _ZEROS:
        return None
    magic, checksum = _SEAL.unpack_from(data)
    if magic != _MAGIC:
        raise SlotError(SlotFault("foreign", f"sector {sector} holds data that is not Reberth's"))
    body = data[_SEAL.size :]
    if zlib.crc32(body) != checksum:
        raise SlotError(SlotFault("torn", f"sector {sector} fails its checksum"))
    meant_for, length = _PLACE.unpack_from(body)
    if meant_for != sector:
        raise SlotError(SlotFault("torn", f"sector {sector} was written as sector {meant_for}"))
    try:
        record: Record = _from_json(body[_PLACE.size : _PLACE.size + length])
    except (msgspec.DecodeError, UnicodeError):
        detail = f"sector {sector} holds a record that this version of Reberth does not know"
        raise SlotError(SlotFault("foreign", detail)) from None
    return record
