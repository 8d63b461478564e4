"""Tasks as the agent's core would give them, and what every kind of medium must do with them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from reberth.events.slots import MOST_SLOTS, SlotFault, Watch
from reberth.services.agent.slots.layout import Beat
from reberth.services.agent.slots.media import Media
from reberth.services.agent.slots.operations import Content, ReadSlots, WriteBeat


def beat_of(slot, count=1):
    return Beat(f"machine{slot}", 3, (1, count))


def beat(spec, slot=1, count=1, format=False, pool="ours"):
    return WriteBeat("san", spec, pool, 0, slot, beat_of(slot, count), format)


def watch(spec, *slots, poison=False):
    watches = tuple(Watch("san", f"h{n}", n, f"machine{n}", 3, poison) for n in slots)
    return ReadSlots("san", spec, "ours", 0, watches)


def kind(outcome):
    return outcome.kind if isinstance(outcome, SlotFault) else outcome


def check_life(spec):
    with closing(Media()) as one, closing(Media()) as other:
        assert kind(one.perform(beat(spec))) == "blank"
        assert kind(other.perform(watch(spec, 1))) == "blank"
        assert one.perform(beat(spec, format=True)) == "clean"
        for count in (2, 3):
            assert one.perform(beat(spec, count=count)) == "clean"
            assert other.perform(watch(spec, 1)) == [Content(beat_of(1, count), False)]
        assert other.perform(watch(spec, 1, poison=True)) == [Content(beat_of(1, 3), True)]
        assert other.perform(beat(spec, MOST_SLOTS, format=True)) == "clean"
        assert one.perform(beat(spec, format=True)) == "poisoned"
        assert [kind(each) for each in one.perform(watch(spec, 2))] == ["missing"]
        assert kind(one.perform(beat(spec, MOST_SLOTS + 1))) == "missing"
        assert kind(one.perform(beat(spec, format=True, pool="theirs"))) == "foreign"


def check_formatting_at_once(spec):
    """One that loses the race may have to try again, but no beat that was written is lost."""
    slots = (1, 2, 3)

    def join(slot):
        with closing(Media()) as media:
            return media.perform(beat(spec, slot, format=True))

    with ThreadPoolExecutor(len(slots)) as threads:
        outcomes = dict(zip(slots, threads.map(join, slots), strict=True))
    assert "clean" in outcomes.values(), outcomes
    assert all(outcome == "clean" or join(slot) == "clean" for slot, outcome in outcomes.items())
    with closing(Media()) as media:
        assert media.perform(watch(spec, *slots)) == [Content(beat_of(n), False) for n in slots]
