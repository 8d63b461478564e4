"""Many light agents in one process. They speak the real protocol, and run nothing."""

import gc
import re
import time
from dataclasses import dataclass, field
from functools import cache

import msgspec
from msgspec.structs import replace

from reberth.events.definitions import Protection, Summary, digest
from reberth.events.load import SAMPLE_EVERY, GuestLoad, HostLoad
from reberth.events.orders import Define, Order, Protect, Survey, ToAgent, unpacked
from reberth.events.redis import inboxes, streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.reports import Domain, Heartbeat, Inventory, Machine, Redefined, Seen, Update
from reberth.services.domains.identity import uuid_in

SLICES = 20  # Heartbeats are spread over the second.
NO_LIST = Protection().digest


@dataclass
class Agent:
    name: str
    unmanaged: dict[str, str]  # Domains, each with its UUID.
    definitions: dict[str, Summary]
    beats: int
    resources: dict[str, Seen] = field(default_factory=dict)
    seq: int = 0
    revision: int = 0
    surveyed: str | None = None
    reshaped: bool = True
    asked: bool = False
    protection: str = NO_LIST
    outbox: list = field(default_factory=list)

    def say(self, kind, **fields):
        self.seq += 1
        self.revision += kind is not Heartbeat
        stamp = {"boot": 1, "incarnation": 1, "seq": self.seq, "revision": self.revision}
        self.outbox.append(kind(identity=self.name, **stamp, **fields))

    def beat(self):
        self.beats += 1
        self.say(Heartbeat, surveyed=self.surveyed, load=self.load())

    def load(self):
        if self.beats % SAMPLE_EVERY:
            return None
        guests = dict.fromkeys(self.resources, GuestLoad(0.42, 0.01, 3900, 0.43))
        latest = {"cpu": 21.0, "wait": 0.5, "cpu_pressure": 0.01, "memory_pressure": 0.0}
        lasting = {"demand": 21.5, "peak": 24.0, "shortage": 0.0, "lasting_memory_pressure": 0.0}
        size = {"cpus": 128, "memory": 400_000, "memory_free": 120_000}
        return HostLoad(**size, **latest, **lasting, full_window=True, guests=guests)

    def list_all(self):
        found = ((name, uuid, self.definitions[uuid]) for name, uuid in self.unmanaged.items())
        self.reshaped = False
        self.say(
            Inventory,
            boot_id="1",
            position=0,
            machine=Machine(drivers=("libvirt",), unpacks=True),
            resources=dict(self.resources),
            others={n: Domain(s.memory, s.cpus, uuid=uuid, disk=s.disk) for n, uuid, s in found},
            definitions=dict(self.definitions),
            protection=self.protection,
        )

    def define(self, uuid, summary, xml):
        self.definitions[uuid] = replace(summary, xml=digest(xml), basis=digest(xml))
        self.say(Redefined, uuid=uuid, summary=self.definitions[uuid])

    def answer(self):
        """Like a real agent, once for all the surveys that came together."""
        if self.reshaped:
            self.list_all()
        if self.asked:
            self.asked = False
            self.beat()

    def obey(self, order):
        if isinstance(order, Survey):
            self.reshaped |= order.full
            self.surveyed, self.asked = order.nonce or self.surveyed, True
        elif isinstance(order, Protect) and order.since == self.protection:
            self.protection, self.reshaped = _after(order), True
        elif isinstance(order, Define):
            self.define(order.uuid, self.definitions[order.uuid], order.xml)
        elif isinstance(order, Order):
            name, spec = order.resource, order.spec
            if self.unmanaged.pop(name, None):
                self.resources[name], self.reshaped = Seen("running"), True
            before = self.resources.get(name, Seen("stopped")).state
            state = {"start": "running", "stop": "stopped"}.get(order.op, before)
            seen = self.resources[name] = Seen(state, order.generation, order.op, "ok")
            self.say(Update, resource=name, seen=seen)
            if order.op == "start":
                self.define(uuid_in(spec.xml), summary_of(name, spec), spec.xml)


_LISTS = {NO_LIST: Protection()}


@cache
def _after(change):
    """The digest of a start gate's list. All agents share the lists, as they are the same."""
    kept = frozenset() if change.whole else _LISTS[change.since].uuids.difference(change.drop)
    new = Protection(kept.union(change.add), change.guest_state)
    _LISTS[new.digest] = new
    return new.digest


def summary_of(name, spec):
    disk = re.search("<source file='(.*?)'", spec.xml)[1]
    return Summary(name, digest(spec.xml), "", "", spec.memory, spec.cpus, disk, active=True)


def run(server, holdings, deaths, gated):
    """`holdings` has each host's summaries. Hosts named on the pipe `deaths` fall silent.

    `gated` is set once every start gate has a list.
    """
    decode = msgspec.json.Decoder(ToAgent).decode
    link = RedisConnection(server, timeout=60)
    agents = {
        link.keys.orders(host): Agent(host, {has[uuid].name: uuid for uuid in has}, has, number)
        for number, (host, has) in enumerate(holdings.items())
    }
    cursors = dict.fromkeys(agents, streams.START)
    for agent in agents.values():
        agent.list_all()
    gc.freeze()
    tick = int(time.monotonic() * SLICES)
    while True:
        if deaths.poll():
            for key in map(link.keys.orders, deaths.recv()):
                del agents[key], cursors[key]
        for key, entries in streams.pages(link.call(*streams.read(cursors, 500))).items():
            cursors[key] = entries[-1][0]
            for _, fields in entries:
                agents[key].obey(unpacked(decode(fields[1])))
            agents[key].answer()
        while tick <= time.monotonic() * SLICES:
            for agent in list(agents.values())[tick % SLICES :: SLICES]:
                agent.beat()
            tick += 1
        if not gated.is_set() and all(each.protection != NO_LIST for each in agents.values()):
            gated.set()
        link.run([each for agent in agents.values() for each in _sent(link, agent)])
        time.sleep(max(0, tick / SLICES - time.monotonic()))


def _sent(link, agent):
    reports, agent.outbox = agent.outbox, []
    return [streams.append(link.keys.inbox(agent.name), each, inboxes.CAP) for each in reports]
