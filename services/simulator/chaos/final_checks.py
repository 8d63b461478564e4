"""Check that the log is sound and the pool has recovered, once faults have stopped."""

from collections import Counter
from collections.abc import Iterator

from reberth.events import chain, facts
from reberth.events.chain import GENESIS
from reberth.events.views import ResourceView, Status
from reberth.services.audit.safety import Holders
from reberth.services.projector import snapshot
from reberth.services.projector.publication import publication
from reberth.services.simulator.chaos.constraints import Constraints
from reberth.services.simulator.chaos.guests import definition_problems, knows_newest_image
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.server import Data
from reberth.services.simulator.world.simulation import World

HELD_BACK = ("would-break-failover", "reserve-unproven")


def check(world: World) -> None:
    check_log(world)
    _check_published(world)
    status = world.status()
    for problem in (*_host_problems(world, status), *_resource_problems(world, status)):
        raise Violation("not-recovered", problem)
    for problem in definition_problems(world):
        raise Violation("stray-definition", problem)


def check_log(world: World) -> None:
    data = world.server.data
    events = chain.decode_all(data.log)
    if not all(map(chain.follows, [GENESIS.hash, *map(chain.hash_of, data.log)], data.log)):
        raise Violation("broken-chain", "an entry does not follow from the one before it")
    for breach in filter(None, map(Holders().breach, events)):
        raise Violation("unsafe-log", breach)
    answers = (e.id for e in events if isinstance(e, facts.CommandAccepted | facts.CommandRefused))
    for id, times in Counter(answers).items():
        if times > 1:
            raise Violation("command-repeated", f"{id} took effect {times} times")


def _check_published(world: World) -> None:
    """By way of a snapshot, which a new controller would start from."""
    restored = snapshot.decode(snapshot.encode(world.recorder.state))
    whole, stored = Data(), world.server.data
    whole.publish(publication(restored, whole=True), stored.head)
    for part in ("published", "targets", "orders", "outbox"):
        if getattr(whole, part) != getattr(stored, part):
            raise Violation("replay-differs", f"from the published {part}")


def _host_problems(world: World, status: Status) -> Iterator[str]:
    if status.plans:
        yield f"plan {status.plans[0].id} is still open"
    for name in (name for name, each in world.recorder.state.resources.items() if each.until):
        yield f"{name} is still stopped for maintenance"
    if world.recorder.state.doubt is not None:
        yield "history is still in doubt"
    for name, view in status.hosts.items():
        powered = world.site.hosts[name].powered
        if powered != (view.state == "up") or (powered and world.recorder.state.hosts[name].claims):
            yield f"{name} is {'on' if powered else 'off'}, and {view.state}: {view.reason}"


def _resource_problems(world: World, status: Status) -> Iterator[str]:
    for name, view in status.resources.items():
        hosts = [host.name for host in world.site.running(name)]
        said = f"status says {view.state} on {view.host} ({view.reason})"
        if hosts != ([view.host] if view.host else []) or bool(hosts) != (view.state == "running"):
            yield f"{name} runs on {hosts or 'no host'}, and {said}"
        elif view.state == "blocked":
            if knows_newest_image(world, name):
                yield f"{name} has no reason to wait, and {said}"
        elif (view.wanted == "stopped") != (view.state == "stopped"):
            yield f"{name} should be {view.wanted}, and {said}"
        elif view.state == "pending" and (host := _room_for(world, status, name, view)):
            yield f"{name} could run on {host}, and {said}"
        elif hosts and not status.alerts and (why := _misplaced(world, name, hosts[0])):
            yield f"{name} is left on {hosts[0]} without an alert, though {why}"


def _room_for(world: World, status: Status, name: str, view: ResourceView) -> str | None:
    state = world.recorder.state
    constraints, pending = Constraints(state), state.resources[name].pending
    needed = constraints.spec.resources[name].after
    if (pending and pending.code in HELD_BACK) or not all(map(world.site.running, needed)):
        return None
    mates = constraints.partners("together", name)
    for host in world.site.hosts.values():
        usable = status.hosts[host.name].state == "up" and host.name not in view.failures
        fits = constraints.objection(name, host.name, host.guests.values()) is None
        if usable and fits and all(map(host.runs, mates)):
            return host.name
    return None


def _misplaced(world: World, name: str, host: str) -> str | None:
    constraints = Constraints(world.recorder.state)
    for mate in constraints.partners("together", name):
        if any(other.name != host for other in world.site.running(mate)):
            return f"a rule keeps it with {mate}"
    guests = world.site.hosts[host].guests
    rivals = [guests[other] for other in constraints.partners("apart", name) if other in guests]
    return constraints.objection(name, host, rivals)
