"""When a guest counts as hung: its qemu-ga, once heard, is silent and its disks are idle."""

from dataclasses import dataclass

from reberth.events.health import HUNG_AFTER, Hang
from reberth.events.support.text import duration
from reberth.services.agent.tasks import Silence

_LEAST_MONITORS = 3  # Time alone proves nothing, as the agent may have stood still.


@dataclass
class _Stillness:
    since: float
    requests: int
    monitors: int = 0


class Hangs:
    def __init__(self) -> None:
        self.hung: dict[str, Hang] = {}
        self._still: dict[str, _Stillness] = {}

    def forget(self, resource: str) -> None:
        self._still.pop(resource, None)
        self.hung.pop(resource, None)

    def monitored(
        self, now: float, resource: str, generation: int, silence: Silence | None
    ) -> None:
        still = self._still.get(resource)
        if silence is None or (still and still.requests != silence.requests):
            self.forget(resource)
        if silence is None:
            return
        still = self._still.setdefault(resource, _Stillness(now, silence.requests))
        still.monitors += 1
        if now - still.since >= HUNG_AFTER and still.monitors >= _LEAST_MONITORS:
            evidence = f"qemu-ga was silent and its disks were idle for {duration(HUNG_AFTER)}"
            self.hung[resource] = Hang(generation, evidence)
