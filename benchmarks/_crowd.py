"""Many light agents in one process. They speak the real protocol, and run nothing."""

import time
from dataclasses import dataclass, field

import msgspec

from reberth.events.load import SAMPLE_EVERY, GuestLoad, HostLoad
from reberth.events.orders import Order, Survey, ToAgent
from reberth.events.redis import inboxes, streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.reports import Heartbeat, Inventory, Machine, Seen, Update

SLICES = 20  # Heartbeats are spread over the second.


@dataclass
class Agent:
    name: str
    resources: dict[str, Seen]
    beats: int
    seq: int = 0
    revision: int = 0
    surveyed: str | None = None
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
        machine = Machine(drivers=("libvirt",))
        self.say(
            Inventory, boot_id="1", position=0, machine=machine, resources=dict(self.resources)
        )

    def obey(self, order):
        if isinstance(order, Survey):
            if order.full:
                self.list_all()
            self.surveyed = order.nonce or self.surveyed
            self.beat()
        elif isinstance(order, Order):
            before = self.resources.get(order.resource, Seen("stopped")).state
            state = {"start": "running", "stop": "stopped"}.get(order.op, before)
            seen = self.resources[order.resource] = Seen(state, order.generation, order.op, "ok")
            self.say(Update, resource=order.resource, seen=seen)


def run(server, holdings, deaths):
    """`holdings` maps hosts to what they run. Hosts named on the pipe `deaths` fall silent."""
    decode = msgspec.json.Decoder(ToAgent).decode
    link = RedisConnection(server, timeout=60)
    agents = {
        link.keys.orders(host): Agent(host, dict.fromkeys(names, Seen("running")), beats=number)
        for number, (host, names) in enumerate(holdings.items())
    }
    cursors = dict.fromkeys(agents, streams.START)
    for agent in agents.values():
        agent.list_all()
    tick = int(time.monotonic() * SLICES)
    while True:
        if deaths.poll():
            for key in map(link.keys.orders, deaths.recv()):
                del agents[key], cursors[key]
        for key, entries in streams.pages(link.call(*streams.read(cursors, 500))).items():
            cursors[key] = entries[-1][0]
            for _, fields in entries:
                agents[key].obey(decode(fields[1]))
        while tick <= time.monotonic() * SLICES:
            for agent in list(agents.values())[tick % SLICES :: SLICES]:
                agent.beat()
            tick += 1
        link.run([each for agent in agents.values() for each in _sent(link, agent)])
        time.sleep(max(0, tick / SLICES - time.monotonic()))


def _sent(link, agent):
    reports, agent.outbox = agent.outbox, []
    return [streams.append(link.keys.inbox(agent.name), each, inboxes.CAP) for each in reports]
