"""The definitions of the host's domains as last read, and which of them are news."""

from reberth.events.definitions import Summary
from reberth.services.agent.tasks import Reading
from reberth.services.domains.identity import Identity


class Definitions:
    def __init__(self) -> None:
        self.readings: dict[str, Reading] = {}  # By UUID.
        self.identities: dict[str, Identity] = {}  # By name.
        self._unreported: dict[str, None] = {}

    def take(self, readings: dict[str, Reading]) -> bool:
        """Say whether any has changed."""
        if readings == self.readings:
            return False
        for uuid in self.readings | readings:
            if self.readings.get(uuid) != readings.get(uuid):
                self._unreported[uuid] = None
        self.readings = readings
        self.identities = {
            summary.name: Identity(uuid, summary.disk)
            for uuid, summary in self.summaries().items()
            if not summary.departed
        }
        return True

    def summaries(self) -> dict[str, Summary]:
        return {uuid: reading.summary for uuid, reading in self.readings.items()}

    def changes(self) -> list[tuple[str, Summary | None]]:
        """Each is returned once."""
        uuids, self._unreported = self._unreported, {}
        readings = self.readings
        return [(uuid, readings[uuid].summary if uuid in readings else None) for uuid in uuids]
