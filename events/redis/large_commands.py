"""A large command is stored in parts, since Redis serves nobody while it copies one value."""

import io
import math
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from reberth.events.commands import Apply, Command
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.keys import Keys
from reberth.events.stored_xml import pack

PART = 2**20
MOST_PARTS = 400
_THREADS, _LOT = 2, 500


class InParts(Struct, frozen=True, tag_field="type", tag="in-parts"):
    """Stands for the command in the stream."""

    upload: Annotated[str, Meta(max_length=64)]
    count: Annotated[int, Meta(ge=1, le=MOST_PARTS)]

    @classmethod
    def of(cls, data: bytes) -> "InParts":
        """Named by its content, so that a second attempt takes the place of the first."""
        return cls(sha256(data).hexdigest(), math.ceil(len(data) / PART))

    def parts(self, keys: Keys) -> list[str]:
        return [keys.command_part(self.upload, number) for number in range(self.count)]

    def tally(self, keys: Keys) -> str:
        """The key that is 0 if no failover has lost a part."""
        return keys.command_part(self.upload, "tally")


def with_xml_packed(command: Command) -> Command:
    if not isinstance(command, Apply):
        return command
    resources = command.pool.resources
    texts = {name: spec.xml for name, spec in resources.items() if spec.xml}
    if sum(map(len, texts.values())) <= PART:
        return command
    bare = {name: replace(resources[name], xml=None) for name in texts}
    return replace(
        command,
        pool=replace(command.pool, resources=resources | bare),
        packed_xml=command.packed_xml | dict(zip(texts, _packed([*texts.values()]), strict=True)),
    )


def _packed(texts: list[str]) -> list[bytes]:
    """zlib lets other threads run, so this uses several cores."""
    lots = [texts[start : start + _LOT] for start in range(0, len(texts), _LOT)]
    with ThreadPoolExecutor(_THREADS) as threads:
        return [each for lot in threads.map(lambda lot: [*map(pack, lot)], lots) for each in lot]


def upload(link: RedisConnection, entry: InParts, data: bytes, kept_for: int) -> None:
    tally = entry.tally(link.keys)
    link.call("SET", tally, -entry.count, "EX", kept_for)
    for number, key in enumerate(entry.parts(link.keys)):
        part = data[number * PART : (number + 1) * PART]
        link.run([("SET", key, part, "EX", kept_for), ("INCR", tally)])


def download(link: RedisConnection, entry: InParts) -> bytes:
    """Empty if a part has expired."""
    data = io.BytesIO()  # Which gives up its bytes without a copy.
    for key in entry.parts(link.keys):
        if (part := link.call("MGET", key)[0]) is None or len(part) > PART:
            return b""
        data.write(part)
    return data.getvalue()
