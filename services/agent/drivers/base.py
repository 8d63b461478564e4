"""What the drivers have in common."""

from collections.abc import Callable
from typing import Protocol

from reberth.services.agent.tasks import DriverListing, Finding, Look, Work

Notice = Callable[[str, str | None], None]  # A driver, and the resource if it is known.
Progress = Callable[[str, float, float | None], None]  # The share done, and the seconds left.
Allow = Callable[[str, float], None]  # The call now made for a resource may take these seconds.

# The agent's own settings, which may hold a password, are no business of what it runs.
PRIVATE = {"REBERTH_REDIS": "", "NOTIFY_SOCKET": ""}


class Unreachable(Exception):
    """The driver cannot tell. That is never `stopped`, and no failure of the resource."""


class Driver(Protocol):
    def work(self, work: Work) -> Finding: ...

    def look(self, look: Look) -> DriverListing: ...

    def close(self) -> None: ...


def environment(host: str, resource: str) -> dict[str, str]:
    return PRIVATE | {"REBERTH_HOST": host, "REBERTH_RESOURCE": resource}
