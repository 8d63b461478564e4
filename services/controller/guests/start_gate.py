"""Tells each host's start gate which guests are protected, and when to close (safety rule 12)."""

from reberth.events.definitions import Protection
from reberth.events.orders import Protect, Survey
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions
from reberth.services.controller.leader_state import StartGate
from reberth.services.controller.timers import POOL
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
REMEMBERED = 8  # Earlier lists, from which a host needs only the change.
# Redis writes each host's list to its disk, so a large pool is told in turns. All count UUIDs.
MOST_AT_ONCE, PER_SECOND, AGAIN_PER_SECOND = 25_000, 100_000, 1000


def reported(ctx: Context, host: str, digest: str | None) -> None:
    gates = ctx.leader.start_gate
    if digest is None:
        gates.known.pop(host, None)
    else:
        gates.known[host], gates.behind[host] = digest, None


def decide(ctx: Context) -> None:
    gates, sent = ctx.leader.start_gate, 0
    if not gates.known or gates.pause.running(POOL):
        return
    _follow_pool(ctx, gates)
    for name in list(gates.behind):
        host, known = ctx.state.hosts.get(name), gates.known.get(name)
        if host is None or not host.alive or known is None or known == gates.digest:
            del gates.behind[name]
            continue
        change = gates.changes.get(known) or gates.changes.setdefault(known, _change(gates, known))
        size = len(change.add) + len(change.drop)
        if _is_due(ctx, name, host, (known, gates.digest), size):
            ctx.turn.notices.append((name, change))
            gates.behind[name] = gates.behind.pop(name)  # Its next turn comes after the others'.
            if (sent := sent + size) >= MOST_AT_ONCE:
                gates.pause.start(POOL, sent / PER_SECOND)
                return


def _is_due(ctx: Context, name: str, host: Host, token: tuple[str, str], size: int) -> bool:
    silent = name in ctx.liveness.silent
    stuck = silent or bool(host.machine.blind) or host.agent_left
    wait = SEND_AGAIN if silent else max(SEND_AGAIN, size / AGAIN_PER_SECOND)
    return ctx.leader.start_gate.told.every(name, wait, token, background=stuck) and not silent


def _follow_pool(ctx: Context, gates: StartGate) -> None:
    state, index = ctx.state, ctx.index
    basis = state.mode, state.spec.settings.guest_state, index.protected_changes
    if basis == gates.basis:
        return
    uuids = frozenset(index.protected.values() if state.mode == "armed" else ())
    gates.basis, latest = basis, Protection(uuids, state.spec.settings.guest_state)
    if (digest := latest.digest) != gates.digest:
        gates.lists = dict(list(gates.lists.items())[-REMEMBERED:]) | {digest: latest}
        gates.digest, gates.changes = digest, {}
        gates.behind |= dict.fromkeys(gates.known)  # Each keeps its turn.


def _change(gates: StartGate, known: str) -> Protect:
    old, new = gates.lists.get(known, Protection()), gates.lists[gates.digest]
    return Protect(
        since=known,
        whole=known not in gates.lists,
        add=tuple(sorted(new.uuids - old.uuids)),
        drop=tuple(sorted(old.uuids - new.uuids)),
        guest_state=new.guest_state,
    )


def note_permit(ctx: Context, host: str, name: str, startable: bool) -> None:
    """The guest stopped on this host, whose gate may still let it start."""
    open_on = ctx.leader.start_gate.open_on
    if startable:
        open_on.setdefault(name, {})[host] = ctx.state.hosts[host].boot
        ctx.undecided.resources[name], ctx.dirty = None, True
    elif open_on.get(name, {}).pop(host, None) is not None and not open_on[name]:
        del open_on[name]


def _open_on(ctx: Context, name: str) -> list[str]:
    hosts = ctx.state.hosts
    return [
        host
        for host, boot in ctx.leader.start_gate.open_on.get(name, {}).items()
        if host in hosts and hosts[host].alive and hosts[host].boot == boot
    ]


def is_open(ctx: Context, host: str) -> bool:
    """Whether some stopped guest could be started there by hand."""
    return any(host in _open_on(ctx, name) for name in ctx.leader.start_gate.open_on)


def where_to_close(ctx: Context, name: str) -> set[str]:
    """If the pool is about to start the guest, the hosts on which somebody could do so too."""
    resource = ctx.state.resources[name]
    if resource.wanted != "started" or name not in ctx.index.protected:
        return set()
    defined = (each.host for each in definitions.copies(ctx, name))
    hosts = {resource.last_host, *defined, *_open_on(ctx, name)}
    return {host for host in hosts if host and host not in resource.holds}


def review_resource(ctx: Context, name: str) -> None:
    """Close a gate once another host has the guest, or once no start would wait for this host."""
    if name not in ctx.state.resources:
        ctx.leader.start_gate.open_on.pop(name, None)
        return
    holds, timer = ctx.state.resources[name].holds, ctx.leader.start_gate.told_to_close
    for host in _open_on(ctx, name):
        unwanted = host not in holds and (
            holds or ctx.state.hosts[host].drained or ctx.state.shut_down
        )
        silent = host in ctx.liveness.silent
        if unwanted and timer.every((name, host), SEND_AGAIN, background=True) and not silent:
            ctx.turn.notices.append((host, Survey(close_gate=(name,))))


def review_host(ctx: Context, name: str, host: Host) -> None:
    for guest, hosts in ctx.leader.start_gate.open_on.items() if host.drained else ():
        if name in hosts and guest in ctx.state.resources:
            review_resource(ctx, guest)
