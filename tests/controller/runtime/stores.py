"""Each store's server, behind one interface for what clients, agents and workers do to it."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from reberth.events.jobs import Job
from reberth.events.redis import streams
from reberth.events.redis.inboxes import AgentStreams
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Unavailable
from reberth.events.views import PoolView, Publication
from reberth.services.controller.runtime.redis_store import RedisStore
from reberth.services.simulator.world.clock import Clock, FaultTiming
from reberth.services.simulator.world.server import Server
from reberth.services.simulator.world.store import MemoryStore
from reberth.workers import queues


def publication(position, whole=False, plans=None, orders=None, targets=None, outbox=None):
    pool = PoolView("observe", position, 0.0, 0, 1.0, (), {})
    tables = (table or {} for table in (plans, orders, targets, outbox))
    return Publication(pool, whole, {}, {}, None, *tables)


@contextmanager
def raises_code(code):
    with pytest.raises(Unavailable) as caught:
        yield
    assert caught.value.code == code


class InMemory:
    def __init__(self):
        self._clock, self._timing = Clock(), FaultTiming()
        observer = SimpleNamespace(appended=lambda entries: None)
        self._server = server = Server(self._clock, self._timing, observer)
        self.note, self.stop, self.start = server.note, server.stop, server.start

    def store(self):
        store = MemoryStore(self._server, self._clock, self._timing, interrupt=None)
        self._server.readers.append(SimpleNamespace(hear=store.receive, wake=lambda: None))
        return store

    def elapse(self, seconds):
        self._clock.run(seconds)

    def post(self, *commands):
        for command in commands:
            self._server.post(command)

    def report(self, host, *reports):
        for report in reports:
            self._server.report(host, report)

    def report_and_wait(self, host, report, seconds):
        self.report(host, report)
        self.elapse(seconds)

    def agent(self, host):
        self.elapse(0.01)
        received = []
        self._server.agents[host] = received.append

        def take():
            self.elapse(0.01)
            taken, received[:] = received[:], []
            return taken

        return take

    def take_jobs(self):
        self.elapse(0.01)
        return list(iter(self._server.take_job, None))

    def outcome(self, id):
        return self._server.data.outcomes.get(id)

    def vitals(self):
        return self._server.data.vitals

    def load(self, hosts):
        return self.vitals().with_load(self._server.data.load, hosts).load

    def orders(self, plan):
        return self._server.data.orders_of(plan)

    def targets(self):
        return self._server.data.targets

    def message(self, position):
        return self._server.data.outbox.get(position)


class OnRedis:
    def __init__(self, process, client, monkeypatch):
        self._client, self._link = client, client.link
        self.stop, self.start = process.kill, process.start
        state = PublishedState(client.link)
        self.note, self.vitals, self.orders = state.note, state.vitals, state.orders
        self.targets, self.message, self.load = state.targets, state.message, state.load
        self._skipped = 0.0
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + self._skipped)
        for module in ("redis_store", "inbox_reader"):
            monkeypatch.setattr(f"reberth.services.controller.runtime.{module}.time", clock)

    def store(self):
        return RedisStore(self._link)

    def elapse(self, seconds):
        """Redis's clock cannot be set, so every expiry is brought forward instead."""
        self._skipped += seconds
        for key in self._link.scan("*"):
            if (left := self._link.call("PTTL", key)) >= 0:
                self._link.call("PEXPIRE", key, left - int(seconds * 1000))

    def post(self, *commands):
        self._client.post(commands)

    def report(self, host, *reports):
        agent = AgentStreams(self._link, host)
        agent.attach()
        agent.report(*reports)

    def report_and_wait(self, host, report, seconds):
        id = streams.id_at(self._link.now() - seconds)
        inbox = self._link.keys.inbox(host)
        self._link.call("XADD", inbox, id, streams.FIELD, streams.encode(report))
        self.elapse(seconds)

    def agent(self, host):
        agent = AgentStreams(self._link, host)
        agent.attach()
        return lambda: agent.orders(0)

    def take_jobs(self):
        taken = []
        for name in queues.QUEUES:
            queue = queues.open_queue(self._link.redis, self._link.keys.prefix, name)
            taken += [Job(job.func_name, *job.args) for job in queue.jobs]
            queue.empty()
        return taken

    def outcome(self, id):
        stored = self._link.call("GET", self._link.keys.outcome(id))
        return self._client.outcome(id) if stored else None
