"""Which resources may be stopped to make room for a recovery."""

from collections.abc import Mapping

from reberth.events.spec import Rank, ResourceSpec

_NOBODY_OUTRANKS: Rank = (-1, 0)


def ranks_to_beat(resources: Mapping[str, ResourceSpec]) -> dict[str, Rank]:
    """For each that is marked. A stop also harms what is `after` it, so that must be beaten too."""
    ranks = {name: each.rank for name, each in resources.items() if each.preemptible}
    waiting = [name for name, each in resources.items() if each.after] if ranks else []
    while waiting:
        name = waiting.pop()
        rank = ranks.get(name, _NOBODY_OUTRANKS)
        for needed in resources[name].after:
            if needed in ranks and rank < ranks[needed]:
                ranks[needed] = rank
                waiting.append(needed)
    return {name: rank for name, rank in ranks.items() if rank != _NOBODY_OUTRANKS}
