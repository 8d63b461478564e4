"""What the readings of a silent host's slots show. Nothing here acts."""

from collections.abc import Mapping
from typing import NamedTuple

from reberth.events.slots import SlotReading, SlotVerdict


class Finding(NamedTuple):
    verdict: SlotVerdict
    reader: str
    reading: SlotReading


def judge(
    readings: Mapping[tuple[str, str], SlotReading], was_alive: bool, host_timeout: float
) -> Finding | None:
    """`readings` are by storage and reader, from readers whose own slots advance. None: not yet.

    A slot that was seen to advance gets the whole timeout again, as storage has its blips too.
    """
    good = [(reader, each) for (_, reader), each in readings.items() if not each.fault]
    if not good:
        return None
    reader, latest = min(good, key=lambda each: (not each[1].advanced, each[1].still_for))
    if latest.advanced and latest.still_for < host_timeout:
        return Finding(_of_the_living(latest), reader, latest)
    least = host_timeout if was_alive or latest.advanced else host_timeout / 2
    for storage in {each.storage for _, each in good}:
        if not any(each.storage == storage and each.still_for >= least for _, each in good):
            return None
    return Finding("dead", *max(good, key=lambda each: each[1].still_for))


def _of_the_living(reading: SlotReading) -> SlotVerdict:
    if reading.health.quarantined:
        return "quarantined"
    return "stranded" if reading.health.uplinks_down else "isolated"
