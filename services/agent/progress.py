"""How far the orders under way have come, for the heartbeat."""

from reberth.services.agent.resource_table import ResourceTable


class Progress:
    def __init__(self, table: ResourceTable) -> None:
        self._table = table
        self.fractions: dict[str, float] = {}
        self.ends_in: dict[str, float] = {}  # Only where the driver can tell.
        self._allowed: dict[str, float] = {}  # Until when each resource's OCF agent may take.

    def note(self, resource: str, fraction: float, ends_in: float | None) -> None:
        if (entry := self._table.resources.get(resource)) and entry.busy:
            self.fractions[resource] = fraction
            if ends_in is None:
                self.ends_in.pop(resource, None)
            else:
                self.ends_in[resource] = ends_in

    def end(self, resource: str) -> None:
        self.fractions.pop(resource, None)
        self.ends_in.pop(resource, None)

    def allow(self, resource: str, until: float) -> None:
        self._allowed[resource] = until

    def in_time(self, now: float) -> tuple[str, ...]:
        """The open orders that are within the time that their OCF agent advises."""
        if not self._allowed:
            return ()
        self._allowed = {name: until for name, until in self._allowed.items() if until > now}
        entries = filter(None, map(self._table.resources.get, self._allowed))
        return tuple(entry.name for entry in entries if entry.open)
