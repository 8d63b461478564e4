"""A slot counts only once another host has read a nonce back from it.

An unmounted directory, a cloned LUN or a cache would read clean for ever.
"""

import zlib
from collections.abc import Mapping

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.slots import SlotReading
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import waits
from reberth.services.projector.state import Host

PATIENCE = 30.0


def nonce(ctx: Context, name: str) -> str:
    """It changes with the declared storage, as a copy of the old medium has the old one."""
    own = ctx.leader.echoes
    if own.storage is not ctx.state.spec.storage:
        own.storage, own.epoch = ctx.state.spec.storage, own.epoch + 1
    return f"{zlib.crc32(ctx.token.encode()):x}-{own.epoch}-{own.rounds[name]}"


def has_no_reader(ctx: Context, name: str, storage: str) -> bool:
    """Only then may a host that has no echo itself give one. Two on one clone would agree."""
    return not any(
        other != name and storage in host.echoed and host.alive and other not in ctx.liveness.silent
        for other, host in ctx.state.hosts.items()
    )


def awaited(ctx: Context, name: str) -> list[str]:
    """The storage on which it says that it writes, and where that is yet to be read back."""
    host, signs = ctx.state.hosts[name], ctx.liveness.by_host[name]
    if host.revoked or not ctx.liveness.hears(name):
        return []
    again = ctx.leader.echoes.again.get(name, ())
    return [
        storage
        for storage, fault in signs.storage.items()
        if not fault
        and (storage in again or storage not in host.echoed)
        and storage in ctx.state.spec.storage
    ]


def review_host(
    ctx: Context, name: str, host: Host, found: Mapping[tuple[str, str], SlotReading]
) -> None:
    own, problems = ctx.leader.echoes, list[str]()
    _begin_round(ctx, name, host)
    _withdraw_replaced(ctx, name, host)
    due = awaited(ctx, name)
    for storage, spec in ctx.state.spec.storage.items():
        readings = {key[1]: each for key, each in found.items() if key[0] == storage}
        saw = [reader for reader, each in readings.items() if each.nonce == nonce(ctx, name)]
        reader = _known_reader(ctx, name, storage, saw) if storage in due else None
        if storage in due and reader:
            own.again.get(name, {}).pop(storage, None)
            if storage not in host.echoed:
                ctx.record(facts.SlotEchoed(host=name, storage=storage, by=reader))
        troubled = host.alive and spec.serves(name) and not (storage in due and reader)
        problem = _problem(ctx, name, storage, readings, storage in due) if troubled else None
        if problem is None:
            own.failing.cancel((name, storage))
        elif own.failing.elapsed((name, storage), PATIENCE, host.boot):
            problems += [f"on {storage}, {problem}"] if problem else []
            if problem and storage in due and storage in host.echoed:
                ctx.record(facts.SlotEchoed(host=name, storage=storage, by=None))
    message = f"the slot of {name} proves nothing: {'; '.join(problems)}"
    ctx.alert(Alert.SLOT_UNUSABLE, name, message if problems else None)


def _known_reader(ctx: Context, name: str, storage: str, saw: list[str]) -> str | None:
    known = next((each for each in saw if storage in ctx.state.hosts[each].echoed), None)
    if known or not (saw and has_no_reader(ctx, name, storage)):
        return known
    for other, host in ctx.state.hosts.items():  # They are silent, and may be on another medium.
        if other != name and storage in host.echoed:
            ctx.leader.echoes.again.setdefault(other, {})[storage] = None
    return saw[0]


def _begin_round(ctx: Context, name: str, host: Host) -> None:
    """A medium can be swapped under a running host, so the echo is repeated now and then."""
    own, period = ctx.leader.echoes, ctx.state.spec.settings.fence_check
    wait = waits.between_checks(name, period)
    occasion = host.boot, own.rounds[name]
    if period and host.echoed and own.next_round.elapsed(name, wait, occasion, background=True):
        own.rounds[name] += 1
        own.again[name] = dict(host.echoed)
        ctx.reconsider(name)


def _withdraw_replaced(ctx: Context, name: str, host: Host) -> None:
    """The nonce changes, since the medium that it has left still shows the old one."""
    for storage, fault in ctx.liveness.by_host[name].storage.items():
        if fault and fault.kind == "replaced" and storage in host.echoed:
            ctx.leader.echoes.rounds[name] += 1
            ctx.record(facts.SlotEchoed(host=name, storage=storage, by=None))


def _problem(
    ctx: Context, name: str, storage: str, readings: Mapping[str, SlotReading], due: bool
) -> str | None:
    """Empty while it is only awaited. A storage that worked and fails is a matter of health."""
    host, signs = ctx.state.hosts[name], ctx.liveness.by_host[name]
    if not ctx.liveness.hears(name):
        faults = [each.fault for each in readings.values() if each.fault]
        return faults[0].detail if faults and len(faults) == len(readings) else None
    if fault := signs.storage.get(storage):
        outage = storage in host.echoed and fault.kind == "unreadable"
        return None if outage else fault.detail
    if due and readings:
        return "the other hosts cannot read what it writes; is it the same medium?"
    if due and len(ctx.state.hosts) > 1:
        return "no other host can read it back"
    return "" if due or (signs.duties and storage not in signs.storage) else None
