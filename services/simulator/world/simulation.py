"""Assemble a whole simulated pool, run it, and tell when it has come to rest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count

import structlog
from msgspec import json
from msgspec.structs import replace

from reberth.events.commands import Apply, Command, Outcome
from reberth.events.spec import Device, PoolSpec
from reberth.events.views import AlertView, Status
from reberth.services.controller.engine import Engine
from reberth.services.projector import views
from reberth.services.projector.state import Hold
from reberth.services.simulator.world import health, stand_ins
from reberth.services.simulator.world.agents import AgentProcess
from reberth.services.simulator.world.clock import EPOCH, Clock, FaultTiming
from reberth.services.simulator.world.controllers import ControllerProcess
from reberth.services.simulator.world.devices import Devices
from reberth.services.simulator.world.hosts import Guest, Host, Site
from reberth.services.simulator.world.recorder import Recorder
from reberth.services.simulator.world.server import Server
from reberth.services.simulator.world.watchdog import Watchdog
from reberth.services.simulator.world.workers import Worker

PATIENCE = 600.0
_LONGEST_VERDICT = 35.0  # Beyond the host timeout: the grace after an election, and a margin.
LIVED_IN_FULL = 2 * 3600.0
_STRIDES = 1000


class World:
    def __init__(self, timing: FaultTiming | None = None, workers: int = 1) -> None:
        self.clock, self.timing = Clock(), timing or FaultTiming()
        self.recorder = Recorder(self.clock)
        self.site = Site(self.clock, self.timing, self.recorder, self.start_agent)
        self.server = Server(self.clock, self.timing, self.recorder)
        self.devices: dict[str, Devices] = {}
        self.agents: dict[str, AgentProcess] = {}  # The latest of each host, alive or not.
        self.controllers: list[ControllerProcess] = []
        self.workers = [
            Worker(f"worker{number + 1}", self.server, self.site, self.devices)
            for number in range(workers)
        ]
        self.recorder.followers.append(self.site.follow_names)
        self.server.on_job = self._hand_out_jobs
        self._replaced: list[Device] = []
        self.watchdogs: dict[str, Watchdog] = {}
        self._controllers, self._commands, self._jobs = count(1), count(1), count()

    def boot(self, pool: PoolSpec) -> str:
        """Resources with a `host` already run there. Returns the id of the `apply`."""
        pool = health.with_needs(pool, pool)
        self._replaced = stand_ins.refusable(pool)
        self._build(stand_ins.equip(pool, self._replaced))
        for name, spec in pool.resources.items():
            if spec.host and spec.state != "stopped":
                self.site.hosts[spec.host].preload(Guest(name, spec))
        self.start_controller()
        return self.post(Apply(pool=pool, force=True))

    def post(self, command: Command) -> str:
        """Returns the command's id. With Redis down it is lost, as the operator would be told."""
        id = f"command-{next(self._commands)}"
        if isinstance(command, Apply):
            pool = health.with_needs(command.pool, self.recorder.state.spec)
            command = replace(command, pool=stand_ins.equip(pool, self._replaced))
            if not command.dry_run:
                self._build(command.pool)
        if self.server.up:
            sent = json.encode(replace(command, id=id, actor="operator"))
            self.server.post(json.decode(sent, type=Command))
        return id

    def outcome(self, id: str) -> Outcome | None:
        return self.server.data.outcomes.get(id)

    def start_controller(self) -> ControllerProcess:
        name = f"controller{next(self._controllers)}"
        process = ControllerProcess(name, self.server, self.clock, self.timing)
        self.controllers = [*(each for each in self.controllers if each.alive), process]
        return process

    def start_agent(self, host: Host) -> None:
        if host.agent and self.agents[host.name].stopping:
            self.agents[host.name].after_stop = partial(self.start_agent, host)
        elif host.powered and host.agent is None and not host.hung:
            self.agents[host.name] = AgentProcess(host, self.server, self.watchdogs.get(host.name))

    @property
    def engine(self) -> Engine | None:
        return next((each.engine for each in self.controllers if each.engine), None)

    def status(self) -> Status:
        status, data = views.status(self.recorder.state), self.server.data
        status = replace(
            status, vitals=data.vitals and data.vitals.with_load(data.load, status.hosts)
        )
        if self.engine and self.server.up:
            return status
        alert = AlertView("no-leader", "no controller leads, so nothing fails over")
        return replace(status, alerts=(alert, *status.alerts))

    def run_until(self, done: Callable[[], object], limit: float, tick: float = 0.25) -> bool:
        deadline = self.clock.now + limit
        while not done():
            if self.clock.now >= deadline:
                return False
            self.clock.run(min(tick, max(deadline - self.clock.now, 0.001)))
        return True

    def settle(self, limit: float = PATIENCE) -> bool:
        return self.run_until(self.is_settled, limit)

    def is_settled(self) -> bool:
        settings = self.recorder.state.spec.settings
        calm_for = self.clock.now - self.recorder.changed_at
        if self.clock.under_way or calm_for < 2 * settings.heartbeat + 0.25:
            return False
        if not (self.server.up and any(each.alive for each in self.controllers)):
            return True
        if not (self.engine and self.engine.idle) or self.server.data.commands:
            return False
        undecided = calm_for < settings.host_timeout + _LONGEST_VERDICT
        return not any(
            (undecided and self._misjudged(host)) or self._monitor_due_to_fail(host, calm_for)
            for host in self.site.hosts.values()
        )

    def wait(self, seconds: float) -> None:
        """A very long wait strides over quiet stretches, as if the whole site were suspended."""
        end = self.clock.now + seconds
        if seconds > LIVED_IN_FULL and not self.watchdogs:
            if self.site.demand:  # Strides leave no window of load to act on.
                self.clock.run(PATIENCE)
            while end - self.clock.now > PATIENCE:
                self.run_until(self.is_settled, PATIENCE / 2)
                if self.is_settled():
                    ahead = min(self.clock.now + seconds / _STRIDES, self._next_date(), end - 60)
                    self.clock.now = max(self.clock.now, ahead)
                self.clock.run(3 * self.recorder.state.spec.settings.heartbeat)
        self.clock.run(max(end - self.clock.now, 0))

    def _next_date(self) -> float:
        """Just before a lease begins or ends, or a failure expires."""
        state = self.recorder.state
        dates = [date for each in state.spec.leases.values() for date in (each.start, each.end)]
        for name, resource in state.resources.items():
            if timeout := state.spec.resources[name].failure_timeout:
                dates += [failure.at + timeout for failure in resource.all_failures()]
        ahead = (date - EPOCH for date in dates if date and date - EPOCH > self.clock.now)
        return min(ahead, default=float("inf")) - 5

    def _misjudged(self, host: Host) -> bool:
        known = self.recorder.state.hosts.get(host.name)
        heard = host.name in self.agents and self.agents[host.name].heard
        if heard and self.agents[host.name].stopping:
            return True
        if known and heard and health.is_misjudged(host, known):
            return True
        return known is not None and (known.state == "up") != heard

    def _monitor_due_to_fail(self, host: Host, calm_for: float) -> bool:
        """The next monitor of something here is going to fail."""
        state = self.recorder.state
        known = state.hosts.get(host.name)
        return bool(known and host.agent) and any(
            calm_for <= state.spec.resources[name].monitor_interval + 1
            and (
                host.ended.get(name) == "crashed"
                or self.monitor_will_fail(name, host)
                or _is_failed_and_not_judged(state.resources[name].holds[host.name])
            )
            for name in (known.holds if known else ())
        )

    def monitor_will_fail(self, resource: str, host: Host) -> bool:
        troubles = self.site.troubles_of(resource, "monitor", host.name)
        return host.runs(resource) and any(each.seconds is None for each in troubles)

    def _build(self, pool: PoolSpec) -> None:
        for name, spec in pool.hosts.items():
            if name not in self.site.hosts:
                host = self.site.hosts[name] = Host(name, self.site)
                self.devices[name] = Devices(host, spec.fence)
                if spec.watchdog:
                    self.watchdogs[name] = Watchdog(host, spec.watchdog)
                # After the pool is applied, so that the first inventory is not a stranger's.
                host.later(0.05, partial(self.start_agent, host))
            self.devices[name].declare(spec.fence)

    def _hand_out_jobs(self) -> None:
        while self.server.data.jobs and (free := [w for w in self.workers if w.listening]):
            if job := self.server.take_job():
                free[next(self._jobs) % len(free)].take(job)


def _is_failed_and_not_judged(hold: Hold) -> bool:
    """As after a cleanup, whose look counts no failure."""
    return hold.state == "failed" and hold.verdict is None


@contextmanager
def muted() -> Iterator[None]:
    """The daemons' own logs carry real time, and the timeline says it all better."""

    def drop(*_: object) -> str:
        raise structlog.DropEvent

    before = structlog.get_config()["processors"]
    structlog.configure(processors=[drop])
    try:
        yield
    finally:
        structlog.configure(processors=before)
