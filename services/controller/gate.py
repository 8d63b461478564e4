"""Tells each host's start gate which guests the pool protects."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from reberth.events.definitions import Protection
from reberth.events.orders import Protect, Survey
from reberth.services.controller import definitions
from reberth.services.controller.context import Context
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0


@dataclass
class _Gates:
    known: dict[str, str] = field(default_factory=dict)  # The digest of what each host's knows.
    behind: dict[str, None] = field(default_factory=dict)
    basis: object = None
    now: Protection = field(default_factory=Protection)
    before: Protection = field(default_factory=Protection)
    digests: tuple[str, str] = ("", "")  # Of those two.


def reported(ctx: Context, host: str, digest: str | None) -> None:
    gates = ctx.memo(_Gates)
    if digest is None:
        gates.known.pop(host, None)
    else:
        gates.known[host], gates.behind[host] = digest, None


def decide(ctx: Context) -> None:
    gates = ctx.memo(_Gates)
    if not gates.known:
        return
    _follow_pool(ctx, gates)
    for name in list(gates.behind):
        host, known = ctx.state.hosts.get(name), gates.known.get(name)
        if host is None or not host.alive or known in (None, gates.digests[0]):
            del gates.behind[name]
        elif known is not None and _is_due(ctx, name, host, (known, gates.digests[0])):
            ctx.turn.notices.append((name, _change(gates, known)))


def _is_due(ctx: Context, name: str, host: Host, token: object) -> bool:
    stuck = name in ctx.senses.silent or bool(host.machine.blind) or host.agent_left
    return (
        ctx.timers.every(("pool", name, "gate"), SEND_AGAIN, token, background=stuck)
        and name not in ctx.senses.silent
    )


def _follow_pool(ctx: Context, gates: _Gates) -> None:
    state, index = ctx.state, ctx.index
    basis = state.mode, state.spec.settings.guest_state, index.protected_changes
    if basis == gates.basis:
        return
    uuids = frozenset(index.protected.values() if state.mode == "armed" else ())
    gates.basis, now = basis, Protection(uuids, state.spec.settings.guest_state)
    if now != gates.now:
        gates.before, gates.now, gates.digests = gates.now, now, (now.digest, gates.digests[0])
        gates.behind = dict.fromkeys(gates.known)


def _change(gates: _Gates, known: str) -> Protect:
    whole = known != gates.digests[1]
    old, new = frozenset[str]() if whole else gates.before.uuids, gates.now.uuids
    add, drop = tuple(sorted(new - old)), tuple(sorted(old - new))
    return Protect(since=known, whole=whole, add=add, drop=drop, guest_state=gates.now.guest_state)


def to_close(ctx: Context, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """By host, those of these guests that the pool is about to start and somebody could there."""
    closing = defaultdict[str, list[str]](list)
    for name in names:
        resource = ctx.state.resources.get(name)
        if resource and resource.wanted == "started" and name in ctx.index.protected:
            hosts = {resource.last_host, *(each.host for each in definitions.copies(ctx, name))}
            for host in filter(None, hosts - resource.holds.keys()):
                closing[host].append(name)
    return {host: tuple(names) for host, names in closing.items()}


def review_host(ctx: Context, name: str, host: Host) -> None:
    """No start waits for a host in maintenance, so nothing may start there by hand either."""
    if host.parked and host.state == "up" and name in ctx.memo(_Gates).known:
        resources = ctx.state.resources
        stopped = tuple(each for each in ctx.index.protected if resources[each].last_host == name)
        if stopped and ctx.timers.every(("pool", name, "close-gate"), 60, stopped, background=True):
            ctx.turn.notices.append((name, Survey(close_gate=stopped)))
