"""python -m tests.audit.make_sample: write a log with every event type, and its snapshot.

The files stand for logs that people already have. Write them again only to add a type.
"""

from pathlib import Path

from reberth.events import chain
from reberth.events import facts as f
from reberth.events.notes import Claimant
from reberth.events.reports import Domain, Machine
from reberth.events.spec import (
    Device,
    FenceLevel,
    HostSpec,
    LeaseSpec,
    Notifier,
    OpSpec,
    ResourceSpec,
    RuleSpec,
    Settings,
)
from reberth.events.steps import Step, Unplaced
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from tests.audit.stories import saved, sealed

FOLDER = Path(__file__).with_name("sample")
LOG, SNAPSHOT = FOLDER / "v1.jsonl", FOLDER / "v1-snapshot.json"
EPOCH = 1893456000.0

BMC = FenceLevel((Device("fence_ipmilan", {"ip": "bmc", "password": "env:BMC_PASSWORD"}),))
HOSTS = {
    "h1": HostSpec(65536, 16, labels={"rack": "a"}, uri="qemu+tls://h1/system", fence=(BMC,)),
    "h2": HostSpec(65536, 16, capacity={"gpus": 1}, fence=(BMC,)),
    "h3": HostSpec(65536, 16, fence=(FenceLevel(watchdog="/dev/watchdog"),)),
}
RESOURCES = {
    "db": ResourceSpec(xml="<domain><name>db</name></domain>", memory=8192, cpus=4),
    "ip": ResourceSpec("ocf", agent="heartbeat:Dummy", ops={"monitor": OpSpec(max_fail_ignore=1)}),
    "big": ResourceSpec(memory=131072, ha="best-effort", tenant="acme/prod"),
}
NO_ROOM = Unplaced("big", "no-capacity", "no host has 128 GiB free")


def carried_out(op, resource, host, generation, state="running", **order):
    where = {"op": op, "resource": resource, "host": host}
    yield f.Ordered(**where, boot=1, incarnation=1, generation=generation, **order)
    yield f.OrderEnded(**where, result="ok", state=state)


def beginning():
    yield f.LeaderElected(leader="controller1", server="run-1")
    yield f.CommandAccepted(id="1", command="apply", reason="first", actor="ops@example")
    yield f.PoolChanged(
        settings=Settings(tolerate=1, notify=(Notifier(webhook="env:WEBHOOK"),)),
        hosts=HOSTS,
        resources=RESOURCES,
        rules={"near": RuleSpec("location", ("db",), False, options={"hosts": {"h1": 2}})},
        leases={"acme": LeaseSpec(("acme",), count=1, end=EPOCH + 60)},
        cause=2,
    )
    yield f.ModeSet(mode="observe")
    for host in HOSTS:
        yield f.HostJoined(host=host, boot=1, incarnation=1, boot_id=f"{host}-1", identity=host)
    machine = Machine(65536, 16, ("libvirt", "ocf"), version="0.1.0")
    yield f.HostInventoried(host="h1", machine=machine, others={"scratch": Domain(1024, 1)})
    yield f.ResourceSeen(resource="db", host="h1", state="running")
    yield f.SearchEnded(resources=tuple(RESOURCES))
    yield f.Withheld(action="start it on h2", resource="ip")
    yield f.ModeSet(mode="armed")
    yield f.Withheld(action=None, resource="ip")
    yield from carried_out("start", "ip", "h2", 1)
    yield f.ReachSet(resource="db", lacks={"h3": "the network br0"})
    yield f.ResourcePending(resource="big", code=NO_ROOM.code, reason=NO_ROOM.reason)
    yield f.LeaseReserved(lease="acme", hosts=("h3",), why="it is empty")
    yield f.LeaseStarted(lease="acme", hosts=("h3",))


def outage():
    yield f.HostLost(host="h1", silent_for=5.0, last_heartbeat=EPOCH + 15)
    yield f.AlertRaised(code="host-lost", subject="h1", message="h1 is silent")
    yield f.AlertDelivered(alert=0)
    yield f.FenceOrdered(host="h1", boot=1, kind="silence", why="it is silent")
    yield f.FenceClaimed(host="h1", claim="c1", claimant=Claimant("w1", "boot", "ns", 7, 99))
    yield f.ClaimEnded(host="h1", claim="c1", off=True, message="fence_ipmilan read back off")
    yield f.HostFenced(host="h1", boot=1, proof="power-off", evidence="fence_ipmilan")
    yield f.AlertCleared(code="host-lost", subject="h1")
    yield f.SearchBegan(resource="db", reach="nearby", why="h1 was fenced")
    yield f.SearchEnded(resources=("db",))
    yield f.PlanMade(plan=1, kind="recovery", why="h1", steps=(Step("start", "db", to="h2"),))
    yield from carried_out("start", "db", "h2", 2, plan=1)
    yield f.StepEnded(plan=1, step=0, resource="db", outcome="done")
    yield f.PlanExtended(plan=1, unplaced=(NO_ROOM,))
    yield f.PlanCancelled(plan=1, why="an operator asked")
    yield f.PlanEnded(plan=1, outcome="cancelled", unplaced=(NO_ROOM,))
    yield f.HostJoined(host="h1", boot=2, incarnation=2, boot_id="h1-2", identity="h1")


def troubles():
    failure = {"resource": "ip", "host": "h2", "op": "monitor"}
    yield f.OpFailed(**failure, message="no reply", count=1, action="ignore", rung="ignored")
    yield f.FailuresCleared(**failure, why="cleanup")
    yield f.RestartDue(resource="ip")
    yield f.ResourceWanted(resource="ip", state="stopped", why="an operator asked")
    yield from carried_out("stop", "ip", "h2", 3, state="stopped")
    yield f.ResourceReleased(resource="ip", host="h2", why="it was stopped")
    yield f.CommandRefused(id="2", command="drain h2", code="no-capacity", message="db has no room")
    yield f.AgentLeft(host="h2")
    yield f.AgentRestarted(host="h2", incarnation=2)
    yield f.HostCondemned(host="h2", resource="ip")
    yield f.HostCondemned(host="h2", resource=None)
    yield f.HostLost(host="h2", silent_for=5.0)
    yield f.FenceOrdered(host="h2", boot=1, kind="silence", why="it is silent")
    yield f.FenceDropped(host="h2", why="it was heard again")
    yield f.HostReturned(host="h2")
    yield f.LeaseEnded(lease="acme", why="its time is up")
    yield f.ServiceSet(host="h3", service="maintenance", why="firmware")
    yield f.WatchdogRevoked(host="h3", boot=1, wait=40.0)
    yield f.HostFenced(host="h3", boot=1, proof="watchdog")
    yield f.DrillEnded(host="h3", passed=True, message="its agent fell silent")


def restoration():
    yield f.PoolRestored(actor="ops@example")
    yield f.HistoryDoubted(reason="Redis restarted")
    yield f.MigrationFound(resource="db", source="h2", to="h1")
    yield f.ResourceSeen(resource="db", host="h1", state="running")
    yield f.MigrationEnded(resource="db", source="h2", to="h1", arrived=True)
    yield f.ResourceReleased(resource="db", host="h2", why="it migrated to h1")
    yield f.HistoryTrusted()


def main():
    events = [*beginning(), *outage(), *troubles(), *restoration()]
    for index, event in enumerate(events):
        event.at = EPOCH + index
        if isinstance(event, f.AlertDelivered):
            event.alert = index  # The position of the event just before it.
    entries = sealed(events)
    FOLDER.mkdir(exist_ok=True)
    saved(LOG, entries)
    SNAPSHOT.write_bytes(snapshot.encode(replay(chain.decode_all(entries))) + b"\n")


if __name__ == "__main__":
    main()
