"""The Sentinels to ask for the primary. A file may name them, for a pool whose members change."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from redis import Redis
from redis.sentinel import Sentinel

_PORT = 26379


class Sentinels(Sentinel):
    def __init__(self, places: str, file: str | None, options: dict[str, Any]) -> None:
        super().__init__(_addresses(places), sentinel_kwargs=options)
        self._places, self._file = places, file

    def discover_master(self, service_name: str) -> Any:
        if self._file:
            with suppress(OSError, ValueError):  # The last list is better than none.
                self._follow(Path(self._file).read_text().strip())
        return super().discover_master(service_name)

    def _follow(self, places: str) -> None:
        if places and places != self._places:
            self.sentinels = [Redis(*at, **self.sentinel_kwargs) for at in _addresses(places)]
            self._places = places


def _addresses(places: str) -> list[tuple[str, int]]:
    parsed = [urlsplit(f"//{place}") for place in places.split(",")]
    return [(each.hostname or "", each.port or _PORT) for each in parsed]
