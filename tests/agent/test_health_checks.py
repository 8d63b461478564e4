"""When the agent believes that a guest has ended or hangs, by what its slots say."""

import pytest

from reberth.events.health import HUNG_AFTER
from reberth.events.reports import Heartbeat
from reberth.events.slots import Assignment, SlotFault
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.slots.operations import WriteBeat
from reberth.services.agent.tasks import STOPPED, Finding, Silence
from tests.agent.rig import Rig

STORAGE = {name: StorageSpec(f"/{name}/.reberth") for name in ("san", "nas")}
STORAGE["ceph"] = StorageSpec(rbd="vms/slots")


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


@pytest.mark.parametrize(
    ("unread", "needs", "away", "hung"),
    [
        ([], None, None, True),
        (["vms"], None, None, True),
        (["vms"], None, "ceph", False),
        (["vm"], None, None, False),
        (["vms", "other"], None, None, False),
        ([""], None, None, False),
        ([""], (), None, False),
        (["other"], ("san",), None, True),
        (["other"], ("san",), "san", False),
    ],
)
def test_silence_counts_only_if_a_slot_answers_for_each_unread_disk(unread, needs, away, hung):
    rig = WithSlots()
    rig.order("start", 1, spec=ResourceSpec(storage=needs, guest_agent=True))
    rig.wait(5)
    if away:
        rig.slots[away] = SlotFault("unreadable", "timed out")
    rig.here["vm"] = Finding("running", silence=Silence(7, frozenset(unread)))
    rig.wait(2 * HUNG_AFTER)
    assert ("vm" in rig.told(Heartbeat)[-1].health.hung) is hung
