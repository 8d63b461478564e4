"""Domain XML as the pool keeps it: compressed, logged once, and named by its digest."""

import zlib

from msgspec import Struct

from reberth.events.errors import BadInput

MOST_BYTES = 16 * 2**20  # Of the text. No agent can report more.
_LEVEL = 3  # Twice as fast as the default, for a tenth more.


class StoredXml(Struct, frozen=True, omit_defaults=True, gc=False):
    """Stands for the XML, with what has to be known of every guest without unpacking it."""

    digest: str
    uuid: str = ""
    passed_through: str | None = None  # The kind of host device that ties it to its host.


def pack(xml: str) -> bytes:
    return zlib.compress(xml.encode(), _LEVEL)


def unpack(packed: bytes) -> str:
    reader = zlib.decompressobj()
    try:
        xml = reader.decompress(packed, MOST_BYTES).decode()
    except (zlib.error, UnicodeDecodeError) as error:
        raise BadInput("bad-xml", f"compressed XML cannot be read: {error}") from None
    if not reader.eof or reader.unused_data:
        problem = f"is cut short, runs on, or holds more than {MOST_BYTES // 2**20} MiB"
        raise BadInput("bad-xml", f"compressed XML {problem}")
    return xml
