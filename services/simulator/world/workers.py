"""A worker's process: the production jobs, with each of their requests answered on virtual time."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import assert_never

from reberth.events.jobs import Claimant, FenceReported, Job
from reberth.services.simulator.world.clock import Effect
from reberth.services.simulator.world.devices import Devices
from reberth.services.simulator.world.drivers import active_domains
from reberth.services.simulator.world.hosts import Site
from reberth.services.simulator.world.server import Server
from reberth.workers.jobs import requests as ask
from reberth.workers.jobs import table

_CLAIM_ROUNDS = 2.0

Resume = Callable[[object], None]


class Worker:
    """One machine's worker, across restarts. The fence agents that it started outlive it."""

    def __init__(self, name: str, server: Server, site: Site, devices: dict[str, Devices]) -> None:
        self.name = name
        self.alive = self.connected = True
        self.paused = False
        self._server, self._site, self._devices = server, site, devices
        self._pid = 1
        self._frozen: list[Effect] = []
        self._claims: dict[ask.Work[None], str] = {}  # Those of the jobs that run.
        self._calls: list[str | None] = []  # The claim of each fence agent that runs.
        self._serials = count(1)
        site.clock.after(_CLAIM_ROUNDS, self._end_dead_claims, routine=True)

    @property
    def listening(self) -> bool:
        return self.alive and not self.paused and self._online

    @property
    def _online(self) -> bool:
        return self.connected and self._server.up

    def kill(self) -> None:
        self.alive, self.paused = False, False
        self._pid += 1
        self._frozen, self._claims = [], {}

    def revive(self) -> None:
        """Started again, resumed and reconnected, whichever it needs."""
        self.alive, self.connected, self.paused = True, True, False
        frozen, self._frozen = self._frozen, []
        for effect in frozen:
            effect()
        self._server.on_job()

    def take(self, job: Job) -> None:
        self._resume(self._pid, job, table.begin(job), None)

    def _resume(self, pid: int, job: Job, work: ask.Work[None], answer: object) -> None:
        if pid != self._pid:
            return
        if self.paused:
            self._frozen.append(partial(self._resume, pid, job, work, answer))
            return
        try:
            request = work.throw(answer) if isinstance(answer, ask.Offline) else work.send(answer)
        except (StopIteration, ask.Offline):
            self._claims.pop(work, None)
        else:
            self._begin(job, work, request, partial(self._resume, pid, job, work))

    def _begin(self, job: Job, work: ask.Work[None], request: ask.Request, resume: Resume) -> None:
        host, seconds = job.id.partition("/")[0], self._site.timing.takes("message")
        answer: object = None
        match request:
            case ask.CallDevice():
                self._call(host, request, resume)
                return
            case ask.Pause():
                seconds = request.seconds
            case ask.BeginClaim():
                claim = self._claims[work] = f"{self.name}-claim-{next(self._serials)}"
                answer = claim, Claimant(self.name, "", "", self._pid, 0)
            case ask.ListDomains():
                machine = self._site.hosts[host]
                if machine.connected and machine.libvirt_up:
                    answer = ask.DomainList(tuple(active_domains(machine)))
                else:
                    answer, seconds = ask.DomainList(None), request.timeout
            case ask.TellDoctor():
                self._site.recorder.saw(f"doctor is told of {request.host}")
            case ask.Deliver():
                self._site.recorder.saw(f"a notifier is told of {request.message.alert.code}")
            case _:
                answer = self._use_redis(request) if self._online else ask.Offline()
        # A report that waits out an outage does not keep a step from ending.
        self._site.clock.after(seconds, lambda: resume(answer), routine=not self._online)

    def _use_redis(
        self,
        request: ask.ReadTargets | ask.ReadOrders | ask.ReadMessage | ask.SendOrders | ask.Post,
    ) -> object:
        data = self._server.data
        match request:
            case ask.ReadTargets(hosts):
                return {host: data.targets[host] for host in hosts if host in data.targets}
            case ask.ReadOrders(wanted):
                return data.orders_of(wanted)
            case ask.ReadMessage(position):
                return data.outbox.get(position)
            case ask.SendOrders(orders):
                for order in orders:
                    self._server.send(order.host, order)
            case ask.Post(note):
                self._server.note(note)
            case _:
                assert_never(request)
        return None

    def _call(self, host: str, request: ask.CallDevice, resume: Resume) -> None:
        def returned(reading: ask.Reading) -> None:
            self._calls.remove(request.claim)
            resume(reading)

        self._calls.append(request.claim)
        self._devices[host].call(request, returned)

    def _end_dead_claims(self) -> None:
        """The simulated machine knows what a real one reads from /proc."""
        self._site.clock.after(_CLAIM_ROUNDS, self._end_dead_claims, routine=True)
        for host, target in self._server.data.targets.items() if self.listening else ():
            for claim, claimant in target.claims.items():
                busy = claim in self._calls or claim in self._claims.values()
                if claimant.hostname == self.name and not busy:
                    why = "its job and its fence agents are gone"
                    self._server.note(FenceReported(host=host, claim=claim, off=False, message=why))
