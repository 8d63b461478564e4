"""Has a few hosts read a slot while its owner is in question. At rest nobody reads any."""

from reberth.events.slots import SlotReading, Watch
from reberth.services.controller.context import Context
from reberth.services.controller.hosts import heartbeats
from reberth.services.controller.storage import echoes
from reberth.services.projector.devices import poison_needed
from reberth.services.projector.state import Host

READERS = 2
TRY_OTHERS_AFTER = 10.0


def writes(ctx: Context, name: str, storage: str) -> bool:
    """It is heard, and says that its own slot there advances."""
    return ctx.liveness.hears(name) and ctx.liveness.by_host[name].storage.get(storage, 0) is None


def _counts(ctx: Context, reader: str, storage: str) -> bool:
    return writes(ctx, reader, storage) and storage in ctx.state.hosts[reader].echoed


def _all_readings(ctx: Context, name: str) -> dict[tuple[str, str], SlotReading]:
    wanted, by_host = (name, ctx.state.hosts[name].boot), ctx.liveness.by_host
    return {
        (storage, reader): reading
        for storage, readers in ctx.leader.readers.chosen.get(name, {}).items()
        for reader in readers
        if reader in by_host and by_host[reader].has_its_duties
        for reading in by_host[reader].readings
        if reading.storage == storage and (reading.host, reading.boot) == wanted
    }


def readings(ctx: Context, name: str) -> dict[tuple[str, str], SlotReading]:
    """By storage and reader. Only a reader that is known to share the medium counts."""
    found = _all_readings(ctx, name).items()
    return {key: each for key, each in found if _counts(ctx, key[1], key[0])}


def readers_of(ctx: Context, name: str, storage: str) -> list[str]:
    chosen = ctx.leader.readers.chosen.get(name, {}).get(storage, ())
    return [
        reader for reader in chosen if reader in ctx.state.hosts and _counts(ctx, reader, storage)
    ]


def review_host(ctx: Context, name: str, host: Host) -> None:
    """Take the echoes that have come, and pass over readers that find nothing."""
    own = ctx.leader.readers
    found = _all_readings(ctx, name) if name in own.chosen else {}
    echoes.review_host(ctx, name, host, found)
    for storage, chosen in own.chosen.get(name, {}).items():
        useful = storage not in echoes.awaited(ctx, name) and any(
            key[0] == storage and not each.fault for key, each in found.items()
        )
        if useful or not chosen:
            own.fruitless.cancel((name, storage))
        elif own.fruitless.elapsed((name, storage), TRY_OTHERS_AFTER, background=True):
            own.fruitless.cancel((name, storage))
            own.turns[name] += 1
            own.chosen[name][storage] = ()


def choose(ctx: Context) -> dict[str, list[Watch]]:
    """What each reader is to watch. A reader stays, as its clock is what measures stillness."""
    own, hosts = ctx.leader.readers, ctx.state.hosts
    wanted = {name: found for name in hosts if (found := _in_question(ctx, name))}
    able = {
        storage: [name for name in hosts if writes(ctx, name, storage)]
        for storage in (ctx.state.spec.storage if wanted else ())
    }
    proven = {storage: [n for n in able[storage] if storage in hosts[n].echoed] for storage in able}
    before, own.chosen = own.chosen, {}
    watches: dict[str, list[Watch]] = {}
    for name, storages in wanted.items():
        host = hosts[name]
        for storage in storages:
            first_echo = storage in echoes.awaited(ctx, name) and proven[storage] in ([], [name])
            fit = writes if first_echo else _counts
            kept = [
                reader
                for reader in before.get(name, {}).get(storage, ())
                if reader in hosts and fit(ctx, reader, storage)
            ]
            among = (able if first_echo else proven)[storage]
            first = (host.slot + own.turns[name]) * READERS
            fresh = (among[(first + n) % len(among)] for n in range(min(READERS + 1, len(among))))
            chosen = tuple(dict.fromkeys([*kept, *(r for r in fresh if r != name)]))[:READERS]
            own.chosen.setdefault(name, {})[storage] = chosen
            if chosen != before.get(name, {}).get(storage):
                ctx.reconsider(name)
            watch = Watch(storage, name, host.slot, host.identity, host.boot, bool(host.poisoned))
            for reader in chosen:
                watches.setdefault(reader, []).append(watch)
    return watches


def _in_question(ctx: Context, name: str) -> list[str]:
    host = ctx.state.hosts[name]
    if not (host.alive and host.slot):
        return []
    missed = name in ctx.liveness.silent and (not host.drained or heartbeats.is_awaited(ctx, name))
    if host.revoked or missed:
        used = dict.fromkeys([*host.echoed, *poison_needed(host)])
        return [storage for storage in used if storage in ctx.state.spec.storage]
    return echoes.awaited(ctx, name)
