"""When the agent believes that a guest has ended, with none of its writes left to land."""

import pytest

from reberth.events.slots import Assignment
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.slots.operations import WriteBeat
from reberth.services.agent.tasks import STOPPED
from tests.agent.rig import Rig

STORAGE = {name: StorageSpec(f"/{name}/.reberth") for name in ("san", "nas")}


class WithSlots(Rig):
    def __init__(self):
        self.slots = dict.fromkeys(STORAGE, "clean")
        super().__init__()
        self.disk = Ledger("machine", "first", 1, assignment=Assignment("p", 1, STORAGE, 2.0, 20.0))
        self.restart()

    def perform(self, task):
        return self.slots[task.storage] if isinstance(task, WriteBeat) else super().perform(task)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("slot", "needs", "state"),
    [("clean", ("nas",), "stopped"), ("poisoned", ("nas",), "failed"), ("poisoned", (), "stopped")],
)
def test_a_poisoned_host_cannot_show_that_writes_have_landed(ordered, slot, needs, state):
    rig, spec = WithSlots(), ResourceSpec(storage=needs)
    rig.order("start", 1, spec=spec)
    rig.slots["san"] = slot
    rig.wait(5)
    rig.order("stop", 2, spec=spec) if ordered else rig.by_hand("vm", STOPPED)
    rig.wait(5)
    assert rig.seen().state == state
