"""What would really follow if some hosts failed: the recovery, and all that it leaves down."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import asdict, replace

from reberth.events.load import HostLoad
from reberth.events.steps import Proposal, Refusal, Unplaced
from reberth.events.support.text import listing
from reberth.services.controller.fencing.policy import is_mass_failure
from reberth.services.planner.effort import FULL
from reberth.services.planner.place import plan_failure
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector import devices, unprotected
from reberth.services.projector.planner_input import situation
from reberth.services.projector.state import State


class Forecast(Proposal, frozen=True):
    held: tuple[Unplaced, ...] = ()  # Their steps wait for an operator.
    stays_down: tuple[Unplaced, ...] = ()  # Nothing is meant to restart them.
    assumptions: tuple[str, ...] = ()


def of_file(pool: PlannerInput, hosts: Collection[str]) -> Forecast:
    spec = pool.spec
    forecast = _planned(pool, hosts)
    unfenced = [name for name in hosts if not spec.hosts[name].fence]
    fences = f", though the file gives {listing(unfenced)} none" if unfenced else ""
    mode = ', though the file says mode = "observe"' if spec.settings.mode == "observe" else ""
    assumed = "every other host is up", f"every fence works{fences}", f"the pool is armed{mode}"
    return replace(forecast, assumptions=assumed)


def of_live_pool(
    state: State, hosts: Collection[str], led: bool, load: Mapping[str, HostLoad] = {}
) -> Forecast:
    pool = situation(state, load=load)
    forecast = _planned(pool, hosts)
    obstacles = {host: _obstacle(state, host, led) for host in hosts}
    held = (
        Unplaced(step.resource, why.code, why.message)
        for step in forecast.steps
        if step.op == "start" and (why := obstacles.get(pool.homes.get(step.resource, "")))
    )
    strangers = (
        Unplaced(domain, "unprotected", "it is not in the pool; see `reberth protect`")
        for host in hosts
        for domain, how in unprotected.on(state, host).items()
        if how == "running"
    )
    return replace(
        forecast,
        held=tuple(held),
        stays_down=(*forecast.stays_down, *strangers),
        assumptions=tuple(_assumptions(state, hosts)),
    )


def _planned(pool: PlannerInput, hosts: Collection[str]) -> Forecast:
    proposal = plan_failure(pool, hosts, FULL)
    return Forecast(**asdict(proposal), stays_down=tuple(_not_restarted(pool, hosts)))


def _not_restarted(pool: PlannerInput, hosts: Collection[str]) -> Iterator[Unplaced]:
    for name in sorted(name for name, host in pool.homes.items() if host in hosts):
        if name in pool.unprotected:
            yield Unplaced(name, "not-wanted", f"it {pool.pinned.get(name, 'is stopping')}")
        elif pool.spec.resources[name].ha == "none":
            yield Unplaced(name, "ha-none", 'it has ha = "none"; `reberth start` brings it back')


def _obstacle(state: State, host: str, led: bool) -> Refusal | None:
    if not led:
        return Refusal("no-leader", "no controller leads")
    if state.doubt:
        return Refusal("history-doubted", "history is in doubt until every host has reported")
    if not state.armed:
        return Refusal("not-armed", "the pool only observes, until `reberth arm`")
    remedy = f"until it has rebooted, or `reberth confirm-off {host}`"
    if not devices.can_fence(state, host):
        return Refusal("no-fence-device", f"nothing can prove {host} off, {remedy}")
    if state.hosts[host].contested:
        return Refusal("name-conflict", f"two machines claim to be {host}, so it is not fenced")
    return None


def _assumptions(state: State, hosts: Collection[str]) -> Iterator[str]:
    for host in hosts:
        switched = devices.usable_levels(state, host) and not state.hosts[host].machine.watchdog
        if switched and not devices.trusted(state, host):
            yield f"the fence device of {host} works, though it has yet to be read as on"
    serving = sum(host.alive and not host.drained for host in state.hosts.values())
    if is_mass_failure(len(hosts), serving, any_heard=serving > len(hosts)):
        yield "they lose power: so many hosts that are merely silent would not be fenced"
