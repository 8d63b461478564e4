"""The agent's core on a pretend host, where a test decides when each task ends."""

from msgspec.structs import replace

from reberth.events.orders import Order
from reberth.events.reports import Domain, Inventory, Machine, Update
from reberth.events.spec import ResourceSpec
from reberth.services.agent.core import Core
from reberth.services.agent.ledger import Ledger, begin
from reberth.services.agent.tasks import (
    RUNNING,
    Armed,
    DriverListing,
    Feed,
    Finding,
    ListProcesses,
    Look,
    ProcessListing,
    Save,
    Work,
    unreachable,
)

VM = ResourceSpec()
SERVICE = ResourceSpec("ocf", agent="heartbeat:Dummy")


class Rig:
    def __init__(self, watchdog=None, drivers=("libvirt", "ocf")):
        self.now = 0.0
        self.disk = Ledger("machine")
        self.full = self.blind = False
        self.processes = None  # What a look without libvirt would find.
        self.here = {}  # Name to what a driver would find.
        self.domains = set()  # Which of those libvirt lists.
        self.hold = lambda task: False
        self.reports, self.begun = [], []
        self.watchdog, self.drivers = watchdog, drivers
        self.restart()

    def restart(self, boot_id="first"):
        self.disk = begin(self.disk, boot_id)
        self.core = Core("h1", self.disk, Machine(drivers=self.drivers), self.now, 1, self.watchdog)
        self.pending = []
        self.settle()

    def advance(self):
        reports, tasks = self.core.advance(self.now)
        self.reports += reports
        self.begun += tasks
        self.pending += tasks

    def settle(self):
        self.advance()
        while task := next((task for task in self.pending if not self.hold(task)), None):
            self.finish(task, self.perform(task))

    def finish(self, task, outcome):
        self.pending.remove(task)
        self.core.finish(self.now, task, outcome)
        self.advance()

    def release(self):
        self.hold = lambda task: False
        self.settle()

    def wait(self, seconds):
        end = self.now + seconds
        while self.core.wake <= end:
            self.now = max(self.now, self.core.wake)
            self.settle()
        self.now = end

    def perform(self, task):
        match task:
            case Save() if self.full:
                self.disk = replace(self.disk, incarnation=task.ledger.incarnation)
                return "no space left"
            case Save():
                self.disk = task.ledger
            case ListProcesses():
                return ProcessListing(self.processes)
            case Feed():
                return Armed(10.0)
            case Look(driver="libvirt") if self.blind:
                return DriverListing(blind="frozen")
            case Look(driver="libvirt"):
                found = {name: self.here[name] for name in self.domains & self.here.keys()}
                active = {name: f for name, f in found.items() if f.state != "stopped"}
                domains = {name: Domain(32, 1, f.state == "incoming") for name, f in active.items()}
                return DriverListing(domains=domains, findings=found)
            case Look():
                return DriverListing()
            case Work():
                return self._work(task)
        return None

    def _work(self, work):
        if work.spec.driver == "libvirt":
            if self.blind:
                return unreachable("frozen")
            self.domains.add(work.resource)
        if work.op == "start":
            self.here[work.resource] = RUNNING
        elif work.op in ("stop", "migrate"):
            cause = "migrated" if work.op == "migrate" else None
            self.here[work.resource] = Finding("stopped", cause=cause)
        return self.here.get(work.resource, Finding("stopped"))

    def by_hand(self, domain, found):
        self.here[domain] = found
        self.domains.add(domain)
        self.core.notice("libvirt")
        self.settle()

    def send(self, message):
        refusal = self.core.receive(self.now, message)
        self.settle()
        return refusal

    def make(self, op, generation, resource="vm", spec=VM, **fields):
        ours = {"host": "h1", "identity": "machine", "boot": self.disk.boot}
        ours |= {"incarnation": self.core.incarnation, "position": generation}
        return Order(op=op, resource=resource, generation=generation, spec=spec, **ours | fields)

    def order(self, *arguments, **fields):
        return self.send(self.make(*arguments, **fields))

    def told(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def seen(self, resource="vm"):
        """What the controller believes."""
        for report in reversed(self.reports):
            if isinstance(report, Inventory):
                return report.resources.get(resource)
            if isinstance(report, Update) and report.resource == resource:
                return report.seen
        return None

    def ops(self, *wanted):
        return [task.op for task in self.begun if isinstance(task, Work) and task.op in wanted]


def works(op):
    return lambda task: isinstance(task, Work) and task.op == op


def are(kind):
    return lambda task: isinstance(task, kind)
