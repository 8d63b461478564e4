"""Perform the I/O that jobs request: Redis, fence agents, virsh and notifiers."""

import threading
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

import structlog

from reberth.events.jobs import FenceReported, Job
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Unavailable
from reberth.events.spec import Notifier
from reberth.events.views import Target
from reberth.workers import claimants, fence_agents, hypervisors, notifiers, tryouts
from reberth.workers.jobs import requests as ask
from reberth.workers.jobs import table

_FEW_HOSTS = 8
_REPEATABLE = ("advance", "fence")  # A second run may find work that the first did not.

log = structlog.get_logger()


class _Abandoned(Exception):
    pass


class JobRunner:
    """Runs jobs. There is one for each process, shared by its threads."""

    def __init__(self) -> None:
        self.abandon = threading.Event()  # Ends the jobs that are waiting.
        self._me = claimants.this_process()
        self._claims: dict[threading.Thread, str] = {}  # Those of the jobs that run here.
        self._running: set[Job] = set()
        self._lock = threading.Lock()
        self._delivered: deque[tuple[int, Notifier]] = deque(maxlen=1000)

    def carry_out(self, published: PublishedState, job: Job) -> None:
        with self._alone(job) as alone:
            try:
                if alone or job.kind in _REPEATABLE:
                    self._drive(published, table.begin(job))
            except (ask.Offline, _Abandoned) as error:
                log.warning("job left unfinished", job=job.kind, id=job.id, why=str(error))
            finally:
                self._claims.pop(threading.current_thread(), None)

    def end_dead_claims(self, published: PublishedState) -> None:
        """Also our own: the report of a finished job may have been lost with Redis's tail."""
        for host, target in published.targets().items():
            for claim, claimant in target.claims.items():
                if claim in self._claims.copy().values():
                    continue
                if why := claimants.why_gone(claim, claimant, self._me):
                    log.warning("ending a claim", host=host, claim=claim, why=why)
                    published.note(FenceReported(host=host, claim=claim, off=False, message=why))

    @contextmanager
    def _alone(self, job: Job) -> Iterator[bool]:
        with self._lock:
            alone = job not in self._running
            self._running.add(job)
        try:
            yield alone
        finally:
            if alone:
                self._running.discard(job)

    def _drive(self, published: PublishedState, work: ask.Work[None]) -> None:
        try:
            request = next(work)
            while True:
                try:
                    answer = self._answer(published, request)
                except Unavailable as error:
                    request = work.throw(ask.Offline(error.message))
                else:
                    request = work.send(answer)
        except StopIteration:
            return

    def _answer(self, published: PublishedState, request: ask.Request) -> object:
        match request:
            case ask.ReadTargets(hosts):
                return _targets(published, hosts)
            case ask.ReadOrders(plan):
                return published.orders(plan)
            case ask.ReadMessage(position):
                return published.message(position)
            case ask.SendOrders(orders):
                published.send((order.host, order) for order in orders)
            case ask.Post(note):
                published.note(note)
            case ask.Pause(seconds):
                if self.abandon.wait(seconds):
                    raise _Abandoned("the worker is stopping")
            case ask.BeginClaim():
                claim = self._claims[threading.current_thread()] = uuid.uuid4().hex
                return claim, self._me
            case ask.CallDevice():
                return _call(request)
            case ask.ListDomains():
                return hypervisors.list_domains(request)
            case ask.TellDoctor(id, host, tryout):
                tryouts.leave(id, host, tryout)
            case ask.Deliver():
                return self._deliver(request)
            case _:
                assert_never(request)
        return None

    def _deliver(self, request: ask.Deliver) -> str | None:
        """When one notifier of several failed, the retry spares the others."""
        delivery = (request.position, request.notifier)
        if delivery in self._delivered:
            return None
        problem = notifiers.deliver(request)
        if problem is None:
            self._delivered.append(delivery)
        return problem


def _targets(published: PublishedState, hosts: tuple[str, ...]) -> dict[str, Target]:
    read = published.target if len(hosts) <= _FEW_HOSTS else published.targets().get
    return {host: target for host in hosts if (target := read(host))}


def _call(request: ask.CallDevice) -> ask.Reading:
    reading = fence_agents.call(request)
    if request.claim or request.action != "status":
        said = {"agent": request.device.agent, "action": request.action, "claim": request.claim}
        log.info("called a fence agent", **said, result=reading.problem or reading.power)
    return reading
