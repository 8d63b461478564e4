"""Check the safety rules throughout a seeded run, against what the hosts really do.

That nothing runs twice is checked by the hosts themselves, in every simulation.
"""

import math
from collections.abc import Container
from itertools import count
from typing import NamedTuple

from reberth.events import facts
from reberth.events.support.text import listing
from reberth.services.projector import snapshot
from reberth.services.simulator.chaos import preemption
from reberth.services.simulator.chaos.constraints import Constraints
from reberth.services.simulator.chaos.guests import GuestChecker
from reberth.services.simulator.chaos.health import HealthChecker
from reberth.services.simulator.chaos.load import LoadChecker
from reberth.services.simulator.chaos.slots import SlotChecker
from reberth.services.simulator.world.hosts import Guest, Host
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World

_SAMPLE_EVERY = 0.25
_REPLAY_EVERY = 10.0
_MARGIN = 1.0  # One sample, and the delay of a heartbeat on a bad day.
_FORGIVEN_AFTER = 20.0  # A paused leader may still write a verdict that it reached before.


class _Intent(NamedTuple):
    serial: int  # Unlike a position, it never runs backwards.
    at: float
    op: str
    constraints: Constraints
    moving: set[str]  # The resources that this plan or another was placing.
    unfound: set[str]  # Services that ran on while removed. Only a domain's room can be seen.


class Checker:
    def __init__(self, world: World, troubled: Container[str] | None = None) -> None:
        """`troubled` holds the resources that have been given cause to fail, if that is known."""
        self._world, self._troubled = world, troubled
        self._stop_failures: list[tuple[float, facts.OpFailed]] = []
        self._serials = count(1)
        self._intents: dict[tuple[str, str], _Intent] = {}  # By resource and destination.
        self._claims: dict[str, tuple[int, str]] = {}  # Their serials, and the server's run id.
        self._mute_at: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}  # Hosts that have given cause to be fenced.
        self._asked: set[str] = set()  # By an operator, so a watchdog may follow the devices.
        self._guests = GuestChecker(world)
        self._slots = SlotChecker(world)
        self._load = LoadChecker(world)
        self._health = HealthChecker(world, troubled)
        world.site.on_arrival = self._check_arrival
        for devices in world.devices.values():
            devices.on_cut = self._check_cut
        world.clock.after(_SAMPLE_EVERY, self._sample_hosts, routine=True)
        self._compare_again()

    def saw(self, event: facts.Event) -> None:
        state = self._world.recorder.state
        self._health.saw(event)
        self._load.saw(event)
        preemption.check(state, event)
        match event:
            case facts.Ordered(op="start" | "migrate"):
                moving = {n for n, each in state.resources.items() if each.steps or each.migration}
                moving |= {each.step.resource for each in state.plans[event.plan].steps}
                unfound = {
                    name
                    for name, each in state.resources.items()
                    if each.is_new and not (each.holds or state.spec.resources[name].is_guest)
                }
                serial, constraints = next(self._serials), Constraints(state)
                intent = _Intent(serial, event.at, event.op, constraints, moving, unfound)
                self._intents[event.resource, event.peer or event.host] = intent
            case facts.AlertRaised(code="rule-set-aside"):
                for intent in self._intents.values():
                    if event.at - intent.at < _MARGIN:  # The alert is worked out in the background.
                        intent.constraints.set_aside(event.subject)
            case facts.PoolChanged():
                for name in (name for name, spec in event.resources.items() if spec is None):
                    self._guests.forgive(name)
            case facts.OpFailed(op="stop"):
                self._stop_failures.append((self._world.clock.now, event))
                if event.action == "fence" and not event.storage_lost:
                    self._check_escalation(event)
            case facts.OpFailed(op="monitor", posted=False):
                self._check_failure(event)
            case facts.FenceClaimed():
                self._claims[event.claim] = (next(self._serials), self._world.server.run_id)
            case facts.FenceOrdered(kind="operator"):
                self._asked.add(event.host)
            case facts.HostJoined():
                self._asked.discard(event.host)
            case facts.FenceOrdered(kind="silence" | "afresh") | facts.WatchdogRevoked():
                host = state.hosts[event.host]
                asked = event.actor or host.condemned or event.host in self._asked
                # For all that anybody can tell, its guests have run elsewhere.
                unvouched = host.machine.quarantined and host.unsure is not None
                if self._world.site.hosts[event.host].powered and not (asked or unvouched):
                    self._check_verdict(event.host)
                    self._slots.check_fence(event.host)
                    if isinstance(event, facts.FenceOrdered) and event.tries == 1:
                        self._check_brake(event.host)

    def _sample_hosts(self) -> None:
        """Note which hosts are silent by a fault of their own. A mere restart is none."""
        world, now = self._world, self._world.clock.now
        settings = world.recorder.state.spec.settings
        world.clock.after(_SAMPLE_EVERY, self._sample_hosts, routine=True)
        self._slots.sample()
        for name, known in world.recorder.state.hosts.items():
            host, agent = world.site.hosts[name], world.agents[name]
            if not agent.heard:
                self._mute_at[name] = now
            silence = now - host.beat_at if self._mute_at.get(name, -1) >= host.beat_at else 0
            excused = known.agent_left and host.connected and silence < settings.agent_grace - 5
            too_long = silence >= settings.host_timeout - _MARGIN and not excused
            if too_long or not host.powered or host.boot_id != known.boot_id:
                self._failed_at[name] = now
            elif known.state == "up" and self._is_forgiven(name):
                del self._failed_at[name]

    def _is_forgiven(self, host: str) -> bool:
        """A heartbeat that Redis never took does not count."""
        world, failed_at = self._world, self._failed_at.get(host, math.inf)
        heard = world.server.heard_at.get(host, -math.inf) > failed_at
        return heard and world.clock.now - failed_at > _FORGIVEN_AFTER

    def _check_verdict(self, host: str) -> None:
        world = self._world
        rebooted = world.site.hosts[host].boot_id != world.recorder.state.hosts[host].boot_id
        if host not in self._failed_at and not rebooted:
            raise Violation("healthy-host-fenced", f"{host} is to be fenced, yet it did not fail")

    def _check_escalation(self, event: facts.OpFailed) -> None:
        """By default a host pays for a failed stop only if that has lasted, and is its own."""
        if self._world.recorder.state.spec.resources[event.resource].op("stop").is_written:
            return
        now, own = self._world.clock.now, (event.resource, event.host)
        began = min(at for at, each in self._stop_failures if (each.resource, each.host) == own)
        shared = any(each.host != event.host and now - at < 60 for at, each in self._stop_failures)
        if shared or now - began < self._world.recorder.state.spec.settings.host_timeout:
            why = "other hosts share" if shared else "may yet pass"
            raise Violation("needless-harm", f"{event.host} is to be fenced for a fault that {why}")

    def _check_failure(self, event: facts.OpFailed) -> None:
        guest = self._world.site.hosts[event.host].guests.get(event.resource)
        healthy = self._troubled is not None and event.resource not in self._troubled
        if healthy and guest and not guest.by_hand and not guest.incoming:
            raise Violation("needless-harm", f"{event.resource} is well, yet: {event.rung}")

    def _check_brake(self, host: str) -> None:
        """Hosts that have run on unheard for as long as this one has."""
        site, known = self._world.site, self._world.recorder.state.hosts
        heard_at = self._world.server.heard_at
        serving = [name for name in known if known[name].alive and not known[name].drained]
        unheard = [
            name
            for name in serving
            if heard_at.get(name, math.inf) <= heard_at.get(host, -math.inf) + _MARGIN
            and site.hosts[name].powered
            and not self._world.agents[name].heard
            and site.hosts[name].boot_id == known[name].boot_id
            and not known[name].agent_left
            and not (known[name].echoed and self._slots.had_a_reader())
        ]
        if host in unheard and len(unheard) >= max(2, len(serving) / 2):
            raise Violation(
                "mass-fence", f"{host} is to be fenced while {listing(unheard)} are silent"
            )

    def _check_cut(self, host: Host, claim: str | None) -> None:
        if claim not in self._claims:
            raise Violation("unclaimed-fence", f"{host.name} was switched off without a claim")
        claimed, run_id = self._claims[claim]
        if run_id != self._world.server.run_id and self._world.recorder.rewinds:
            return  # The claim may have been lost with the log's tail, and a BMC checks no tokens.
        for name, guest in host.guests.items():
            intent = self._intents.get((name, host.name))
            if intent and intent.serial > claimed and not guest.by_hand:
                late = f"{host.name} was switched off under {name}, put there after the claim"
                raise Violation("late-fence", late)

    def _check_arrival(self, host: Host, guest: Guest) -> None:
        self._guests.check_arrival(host, guest)
        self._check_placement(host, guest)

    def _check_placement(self, host: Host, guest: Guest) -> None:
        if guest.by_hand:
            return
        intent = self._intents.get((guest.name, host.name))
        if intent is None:
            raise Violation("unlogged-order", f"no event ordered {guest.name} to {host.name}")
        # Of two that meet, the one that was ordered later answers for it.
        neighbours = [
            each
            for name, each in host.guests.items()
            if self._came_before(name, host, intent)
            and name in intent.constraints.spec.resources
            and name not in intent.unfound
        ]
        objection = intent.constraints.objection(guest.name, host.name, neighbours)
        if objection := objection or self._parted(guest.name, host, intent):
            raise Violation(
                "bad-placement", f"{guest.name} was put on {host.name}, but {objection}"
            )
        for name in host.guests:
            later = self._intents.get((name, host.name))
            if later and later.serial > intent.serial and not host.guests[name].by_hand:
                self._check_placement(host, host.guests[name])

    def _came_before(self, resource: str, host: Host, intent: _Intent) -> bool:
        own = self._intents.get((resource, host.name))
        return not host.guests[resource].by_hand and (own is None or own.serial < intent.serial)

    def _parted(self, resource: str, host: Host, intent: _Intent) -> str | None:
        """A group may be split while its members move, but none starts away from the rest."""
        mates = intent.constraints.partners("together", resource)
        if intent.op != "start" or any(m in intent.moving or host.runs(m) for m in mates):
            return None
        for mate in mates:
            for other in self._world.site.running(mate):
                if self._came_before(mate, other, intent):
                    return f"a rule keeps it with {mate}, on {other.name}"
        return None

    def _compare_again(self) -> None:
        self._world.clock.after(_REPLAY_EVERY, self._compare_again, routine=True)
        self.compare_with_replay()

    def compare_with_replay(self) -> None:
        replayed = self._world.recorder.state
        for process in self._world.controllers:
            live = process.engine.state if process.engine else None
            if live and process.is_at_head and snapshot.encode(live) != snapshot.encode(replayed):
                raise Violation("replay-differs", f"from the state of {process.name}")
