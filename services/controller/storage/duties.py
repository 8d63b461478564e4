"""Gives each host its slot, and tells it what to do on shared storage. We never touch that."""

import hashlib

from msgspec.structs import replace

from reberth.events import facts, watchdog_timing
from reberth.events.orders import SlotDuties
from reberth.events.reports import Heartbeat
from reberth.events.slots import MOST_SLOTS, Assignment, Watch
from reberth.services.controller.context import Context
from reberth.services.controller.storage import echoes, readers
from reberth.services.controller.timers import POOL
from reberth.services.projector.devices import poison_needed
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
NEXT_FORMATTER = 10.0


def heard(ctx: Context, name: str, beat: Heartbeat) -> None:
    own, signs = ctx.leader.duties, ctx.liveness.by_host[name]
    if beat.duties is None or not (ctx.state.slots_pool or beat.storage):
        return
    told = own.told.get(name)
    current = told is not None and told.stamp == beat.duties
    if (beat.storage, current, bool(signs.duties)) != (signs.storage, signs.has_its_duties, True):
        ctx.reconsider(name)
    signs.storage, signs.duties, signs.readings = beat.storage, beat.duties, beat.readings
    for reading in beat.readings:
        if reading.host in ctx.state.hosts:
            ctx.reconsider(reading.host)
    if told and not current:
        _send(ctx, name, told)
    signs.has_its_duties = current


def review_host(ctx: Context, name: str, host: Host) -> None:
    if not ctx.state.spec.storage and not ctx.leader.duties.told and not host.echoed:
        ctx.leader.duties.changed |= bool(ctx.liveness.by_host[name].storage)
        return
    readers.review_host(ctx, name, host)
    ctx.leader.duties.changed = True


def decide(ctx: Context) -> None:
    own, state = ctx.leader.duties, ctx.state
    basis = ctx.liveness.changes, own.next_formatter.running(POOL)
    if not (own.changed or (own.told and basis != own.basis)):
        return
    own.changed = False
    _assign_slots(ctx)
    watches, formatters = readers.choose(ctx), _formatters(ctx)
    own.basis = ctx.liveness.changes, own.next_formatter.running(POOL)
    own.told = {name: told for name, told in own.told.items() if name in state.hosts}
    for name, signs in ctx.liveness.beating.items():
        if signs.duties and state.hosts[name].alive:
            _tell(ctx, name, watches.get(name, []), formatters.get(name, ()))


def _assign_slots(ctx: Context) -> None:
    """Numbers go round, so that a removed host whose agent still runs spoils nobody's slot."""
    state = ctx.state
    without = [name for name, host in state.hosts.items() if not host.slot]
    if not (without and state.spec.storage):
        return
    taken = {host.slot for host in state.hosts.values()}
    numbers = ((state.last_slot + step) % MOST_SLOTS + 1 for step in range(MOST_SLOTS))
    slots = dict(zip(without, (each for each in numbers if each not in taken), strict=False))
    unique = f"{ctx.token} {ctx.now.wall} {state.server}".encode()
    pool = state.slots_pool or hashlib.sha256(unique).hexdigest()[:32]
    ctx.record(facts.SlotsAssigned(pool=pool, slots=slots))


def _formatters(ctx: Context) -> dict[str, tuple[str, ...]]:
    """One host at a time, and only if most say blank: to one, it may just not be mounted."""
    own, chosen = ctx.leader.duties, dict[str, tuple[str, ...]]()
    for storage, spec in ctx.state.spec.storage.items():
        faults = {
            name: signs.storage[storage]
            for name, signs in ctx.liveness.beating.items()
            if storage in signs.storage
        }
        blank = sorted(name for name, fault in faults.items() if fault and fault.kind == "blank")
        if all(faults.values()) and 2 * len(blank) > len(spec.hosts or ctx.state.hosts):
            own.formatter += own.next_formatter.every(POOL, NEXT_FORMATTER, background=True)
            name = blank[own.formatter % len(blank)]
            chosen[name] = (*chosen.get(name, ()), storage)
    return chosen


def _tell(ctx: Context, name: str, watches: list[Watch], format: tuple[str, ...]) -> None:
    own, state, host = ctx.leader.duties, ctx.state, ctx.state.hosts[name]
    settings, told = state.spec.settings, own.told.get(name)
    storage = {key: each for key, each in state.spec.storage.items() if each.serves(name)}
    timing = watchdog_timing.interval(settings), watchdog_timing.validity(settings)
    relied_on = {*host.echoed, *poison_needed(host)}
    duties = SlotDuties(
        boot=host.boot,
        incarnation=host.incarnation,
        stamp=told.stamp if told else (0, 0),
        assignment=Assignment(state.slots_pool, host.slot, storage, *timing),
        nonce=echoes.nonce(ctx, name),
        format=format,
        watches=tuple(watches),
        unproven=tuple(each for each in storage if each not in relied_on),
    )
    if duties != told:
        own.count += 1
        own.told[name] = replace(duties, stamp=(state.position, own.count))
        _send(ctx, name, own.told[name])


def _send(ctx: Context, name: str, duties: SlotDuties) -> None:
    if ctx.leader.duties.sent.every(name, SEND_AGAIN, duties.stamp):
        ctx.turn.notices.append((name, duties))
