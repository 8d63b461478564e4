"""Tells each host's start gate which guests the pool protects."""

from reberth.events.definitions import Protection
from reberth.events.orders import Protect, Survey
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions
from reberth.services.controller.leader_state import StartGate
from reberth.services.controller.timers import POOL
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
REMEMBERED = 8  # Earlier lists, from which a host needs only the change.
MOST_AT_ONCE, PAUSE = 100_000, 0.25  # UUIDs in all notices, so that a large pool is told in turns.


def reported(ctx: Context, host: str, digest: str | None) -> None:
    gates = ctx.leader.start_gate
    if digest is None:
        gates.known.pop(host, None)
    else:
        gates.known[host], gates.behind[host] = digest, None


def decide(ctx: Context) -> None:
    gates, sent = ctx.leader.start_gate, 0
    if not gates.known or ctx.leader.start_gate.pause.running(POOL):
        return
    _follow_pool(ctx, gates)
    for name in list(gates.behind):
        host, known = ctx.state.hosts.get(name), gates.known.get(name)
        if host is None or not host.alive or known is None or known == gates.digest:
            del gates.behind[name]
        elif sent >= MOST_AT_ONCE:
            ctx.leader.start_gate.pause.start(POOL, PAUSE)
            return
        elif _is_due(ctx, name, host, (known, gates.digest)):
            change = gates.changes.get(known) or gates.changes.setdefault(
                known, _change(gates, known)
            )
            ctx.turn.notices.append((name, change))
            sent += len(change.add) + len(change.drop)


def _is_due(ctx: Context, name: str, host: Host, token: tuple[str, str]) -> bool:
    silent = name in ctx.liveness.silent
    stuck = silent or bool(host.machine.blind) or host.agent_left
    return (
        ctx.leader.start_gate.told.every(name, SEND_AGAIN, token, background=stuck) and not silent
    )


def _follow_pool(ctx: Context, gates: StartGate) -> None:
    state, index = ctx.state, ctx.index
    basis = state.mode, state.spec.settings.guest_state, index.protected_changes
    if basis == gates.basis:
        return
    uuids = frozenset(index.protected.values() if state.mode == "armed" else ())
    gates.basis, latest = basis, Protection(uuids, state.spec.settings.guest_state)
    if (digest := latest.digest) != gates.digest:
        gates.lists = dict(list(gates.lists.items())[-REMEMBERED:]) | {digest: latest}
        gates.digest, gates.changes, gates.behind = digest, {}, dict.fromkeys(gates.known)


def _change(gates: StartGate, known: str) -> Protect:
    old, new = gates.lists.get(known, Protection()), gates.lists[gates.digest]
    return Protect(
        since=known,
        whole=known not in gates.lists,
        add=tuple(sorted(new.uuids - old.uuids)),
        drop=tuple(sorted(old.uuids - new.uuids)),
        guest_state=new.guest_state,
    )


def where_to_close(ctx: Context, name: str) -> set[str]:
    """If the pool is about to start the guest, the hosts on which somebody could do so too."""
    resource = ctx.state.resources[name]
    if resource.wanted != "started" or name not in ctx.index.protected:
        return set()
    hosts = {resource.last_host, *(each.host for each in definitions.copies(ctx, name))}
    return {host for host in hosts if host and host not in resource.holds}


def review_host(ctx: Context, name: str, host: Host) -> None:
    """No start waits for a host in maintenance, so nothing may start there by hand either."""
    if host.drained and host.state == "up" and name in ctx.leader.start_gate.known:
        resources = ctx.state.resources
        stopped = tuple(each for each in ctx.index.protected if resources[each].last_host == name)
        if stopped and ctx.leader.start_gate.told_to_close.every(
            name, 60, stopped, background=True
        ):
            ctx.turn.notices.append((name, Survey(close_gate=stopped)))
