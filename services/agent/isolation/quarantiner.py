"""What the agent asks for. Each answer is None once it is done and checked, or else why not."""

import hashlib
import re
import threading
from collections.abc import Callable, Container
from functools import partial

from msgspec import DecodeError

from reberth.events.errors import BadInput
from reberth.events.redis.server import Server
from reberth.events.spec import ResourceSpec
from reberth.services.agent.drivers.libvirt.virsh import Virsh
from reberth.services.agent.isolation import image_locks
from reberth.services.agent.isolation.discarding import discard
from reberth.services.agent.isolation.hold import Hold, recorded
from reberth.services.agent.isolation.qemu import Qemu
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.tasks import Freeze, Thaw

_SSH_AND_REDIS = frozenset({22, 6379, 26379})
_DISCARD = "discard_"


class Quarantiner:
    def __init__(self, options: AgentOptions) -> None:
        self._spared_ports = _SSH_AND_REDIS | _ports_of(options.server)
        self._quarantine = Hold("quarantine", self._spared_ports)
        self._virsh = Virsh(options.libvirt_uri)
        self._lock = threading.Lock()
        # One for each guest, since only the hold that made a cut can mend it.
        self._discards = {label: Hold(label, self._spared_ports) for label in recorded(_DISCARD)}
        for hold in self._discards.values():  # The last agent may have died with a path cut.
            _answer(partial(self._undo, hold.suspend))

    def hold(self, task: Freeze) -> str | None:
        """To be repeated while the quarantine lasts. It mends whatever has been undone."""
        with self._lock:
            return _answer(partial(self._quarantine.enforce, task.guests, task.storage))

    def release(self, task: Thaw) -> str | None:
        with self._lock:
            return _answer(self._quarantine.lift)

    def discard(self, name: str, spec: ResourceSpec) -> str | None:
        """Kill a guest whose storage is lost, so that none of its writes can ever land."""
        digest = hashlib.sha256(name.encode()).hexdigest()[:16]  # Not every name suits nftables.
        label = _DISCARD + digest
        hold = self._discards.setdefault(label, Hold(label, self._spared_ports))
        problem = _answer(partial(discard, hold, self._virsh, name, spec))
        # After a failure the pool keeps the guest here, so its writes may as well land.
        stuck = _answer(partial(self._undo, hold.suspend if problem else hold.lift))
        if problem or stuck:
            return "; ".join(filter(None, (problem, stuck)))
        return _answer(partial(image_locks.await_release, name, spec))

    def _undo(self, how: Callable[[Container[Qemu]], str | None]) -> str | None:
        """What the quarantine has frozen too stays frozen."""
        with self._lock:
            return how(self._quarantine.record.frozen)


def _answer(attempt: Callable[[], str | None]) -> str | None:
    try:
        return attempt()
    except (OSError, BadInput, DecodeError) as error:
        return str(error)


def _ports_of(server: Server) -> set[int]:
    return set(map(int, re.findall(r":(\d+)(?=[,/]|$)", server.shown)))
