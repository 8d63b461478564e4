"""Simulate an operator: random commands during the faults, then only what alerts ask for."""

from collections.abc import Iterator
from random import Random

from reberth.events import commands
from reberth.events.commands import Command
from reberth.events.spec import LeaseSpec
from reberth.events.views import AlertView
from reberth.services.domains.identity import uuid_of
from reberth.services.projector.devices import can_fence
from reberth.services.projector.state import Resource, State
from reberth.services.simulator.chaos.pools import TENANT, random_rule
from reberth.services.simulator.world.clock import EPOCH
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.simulation import World


def random_command(world: World, dice: Random, host: str, names: list[str]) -> Command:
    state = world.recorder.state
    hosts = list(state.hosts)
    resource, rule = dice.choice(names), f"rule{dice.randint(1, 3)}"
    force, now = dice.random() < 0.5, EPOCH + world.clock.now
    lease = LeaseSpec(
        (TENANT,), (host,), confine=dice.random() < 0.5, end=now + dice.randint(9, 90)
    )
    choices: list[tuple[int, Command]] = [
        (4, commands.Start(resource=resource, force=force)),
        (3, commands.Stop(resource=resource)),
        (3, commands.Restart(resource=resource)),
        (6, commands.Migrate(resource=resource, force=force, allow_restart=True)),
        (4, commands.Migrate(resource=resource, host=host, force=force)),
        (4, commands.Drain(hosts=(host,), partial=force, allow_restart=True, force=force)),
        (1, commands.Drain(hosts=(host,), stop_pinned=True, force=force)),
        (5, commands.Undrain(host=host, force=force)),
        (1, commands.Shutdown(deadline=float(dice.randint(3, 60)) if force else None)),
        (40 if state.shut_down else 1, commands.Startup(wait=float(dice.randint(0, 30)))),
        (1, commands.Cordon(host=host, force=force)),
        (2, commands.Cleanup()),
        (1, commands.Rebalance()),
        (2, commands.Cancel(plan=max(state.last_plan, 1))),
        (1, commands.Fence(host=host, force=force, drill=state.hosts[host].drained)),
        (1, commands.AddRule(name=rule, rule=random_rule(dice, hosts, dice.sample(names, 2)))),
        (1, commands.DisableRule(name=rule)),
        (1, commands.EnableRule(name=rule, force=force)),
        (2, commands.AddLease(name=f"lease{len(state.leases) + 1}", lease=lease, force=force)),
        (1, commands.ReportFailure(host=host, resource=resource)),
        (1, commands.Disarm() if state.armed and force else commands.Arm()),
    ]
    weights, options = zip(*choices, strict=True)
    chosen: Command = dice.choices(options, weights)[0]
    return chosen


def may_move_by_hand(world: World, name: str, source: Host, to: Host) -> bool:
    state = world.recorder.state
    resource = state.resources.get(name, Resource())
    at_rest = list(resource.holds) == [source.name] and not resource.steps
    return (
        at_rest
        and resource.holds[source.name].order is None
        and state.spec.resources[name].driver == "libvirt"
        and state.hosts[to.name].state == "up"
        and source.runs(name)
    )


def may_change_by_hand(world: World, name: str) -> bool:
    """Not a guest that the pool is starting or moving, or has let go."""
    resource = world.recorder.state.resources.get(name)
    if resource is None or resource.steps or resource.migration:
        return False
    return bool(world.site.running(name)) or (resource.wanted == "stopped" and not resource.holds)


def may_start_by_hand(world: World, name: str, host: Host) -> bool:
    """Only the gate's own guests, so that a second copy is the pool's fault."""
    spec = world.recorder.state.spec.resources.get(name)
    return bool(spec and host.libvirt_up and uuid_of(spec) in host.ledger.protection.uuids)


def remedies(world: World) -> Iterator[Command]:
    """No more than the status asks for, or a stuck recovery would go unnoticed."""
    status = world.status()
    if status.mode != "armed":
        yield commands.Arm(force=True)
    if site := world.recorder.state.site:  # Its alert asks for --force while too few hosts are up.
        yield commands.Startup(
            force=2 * sum(world.site.hosts[h].powered for h in site.hosts) < len(site.hosts)
        )
    for name, view in status.hosts.items():
        asking = (_asks_to_confirm_off(each, world.recorder.state, name) for each in status.alerts)
        if not world.site.hosts[name].powered and any(asking):
            yield commands.ConfirmOff(host=name, force=True)
        if view.service != "open":
            yield commands.Undrain(host=name, force=True, stay=not world.site.hosts[name].powered)
    for name, resource in status.resources.items():
        halted = world.recorder.state.resources[name].halted
        if resource.failures and not (halted and halted.unsafe):
            yield commands.Cleanup(resource=name)


def _asks_to_confirm_off(alert: AlertView, state: State, name: str) -> bool:
    """Whether only an operator's word that this host is off would end the alert."""
    host = state.hosts[name]
    match alert.code:
        case "fence-failed" | "name-conflict" | "watchdog-waits":
            return alert.subject == name
        case "host-held":  # If it is fenced, that proof is too old for a migration to it.
            unread = bool(host.slot_verdict and host.slot_verdict.unread)
            return alert.subject == name and (
                host.state == "fenced" or unread or not can_fence(state, name)
            )
        case "host-dark":  # Another host's return waits for it.
            return alert.subject == name and any(each.returned for each in state.hosts.values())
        case "mass-failure":
            return host.state == "lost" and not host.drained
        case "history-doubted" | "awaiting-hosts" if host.state == "up":
            return False  # It may have answered before it lost power.
        case "history-doubted":
            return host.state != "fenced" or host.off_since <= (state.doubt or 0)
        case "awaiting-hosts":
            emptied = host.drained and not host.left_running
            return host.state != "fenced" and not emptied and _is_awaited(state, name)
        case _:
            return False


def _is_awaited(state: State, host: str) -> bool:
    """A `nearby` search waits for no silent host but the one that last had the definition."""
    return any(
        each.search.reach == "everywhere" or (each.definition and each.definition.host == host)
        for each in state.resources.values()
        if each.search and each.pending and each.pending.code == "awaiting-hosts"
    )
