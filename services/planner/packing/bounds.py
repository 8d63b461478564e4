"""Cheap proofs that a puzzle has no solution."""

from collections.abc import Sequence
from itertools import accumulate

from reberth.services.planner.masks import bits, first, mask_of
from reberth.services.planner.packing.problem import PackingProblem
from reberth.services.planner.vectors import within


def narrowed(puzzle: PackingProblem) -> PackingProblem:
    """The same puzzle, without the options that are too small even for the item alone."""
    roomy = {
        need: mask_of(host for host in puzzle.hosts if within(need, puzzle.room[host]))
        for need in set(puzzle.needs)
    }
    options = [mask & roomy[need] for need, mask in zip(puzzle.needs, puzzle.options, strict=True)]
    return PackingProblem(puzzle.needs, options, puzzle.room, puzzle.apart)


def hopeless(puzzle: PackingProblem) -> bool:
    return (
        not all(puzzle.options)
        or any(_too_many(puzzle, dimension) for dimension in range(len(puzzle.demand)))
        or any(
            crowded([puzzle.options[item] for item in rivals.items], rivals.domains)
            for rivals in puzzle.apart
        )
    )


def _too_many(puzzle: PackingProblem, dimension: int) -> bool:
    """Whether the largest few items exceed, in sum or in number, what their hosts can hold."""
    ranked = sorted(zip((need[dimension] for need in puzzle.needs), puzzle.options, strict=True))
    ranked.reverse()
    sums = accumulate(size for size, _ in ranked)
    hosts, looks = 0, 16
    for count, ((size, options), amount) in enumerate(zip(ranked, sums, strict=True), 1):
        hosts |= options
        following = ranked[count][0] if count < len(ranked) else 0
        if size > following and (looks > 0 or not following):
            looks -= 1
            rooms = [room for h in bits(hosts) if (room := puzzle.room[h][dimension]) >= size]
            if amount > sum(rooms) or count > sum(room // size for room in rooms):
                return True
    return False


def overcrowded_clique(puzzle: PackingProblem) -> list[int]:
    """Items that are all each other's rivals and have too few hosts, if a quick look finds any."""
    rivals = [0] * len(puzzle.needs)
    for each in puzzle.apart:
        among = mask_of(each.items)
        for item in each.items:
            rivals[item] |= among & ~(1 << item)
    hosts = tuple(1 << host for host in range(len(puzzle.room)))
    for seed in sorted(range(len(rivals)), key=lambda item: -rivals[item].bit_count())[:3]:
        clique, joinable = [seed], rivals[seed]
        while joinable:
            ties = {item: (rivals[item] & joinable).bit_count() for item in bits(joinable)}
            clique.append(max(ties, key=ties.__getitem__))
            joinable &= rivals[clique[-1]]
        if too_many := crowded([puzzle.options[item] for item in clique], hosts):
            return [clique[place] for place in too_many]
    return []


def crowded(options: Sequence[int], domains: tuple[int, ...]) -> list[int]:
    """Items that have fewer domains between them than they number, or none if each can have one."""
    owner: dict[int, int] = {}  # By domain.
    seat: dict[int, int] = {}
    taken = 0
    for newcomer in range(len(options)):
        queue, seen, wanted_by = [newcomer], 0, {}
        for item in queue:
            if vacant := options[item] & ~taken:
                break
            while unseen := options[item] & ~seen:
                domain = domains[first(unseen)]
                seen |= domain
                wanted_by[domain] = item
                queue.append(owner[domain])
        else:
            return queue
        domain = domains[first(vacant)]
        taken |= domain
        while True:  # Everyone on the path moves up by one seat.
            owner[domain], vacated = item, seat.get(item)
            seat[item] = domain
            if vacated is None:
                break
            domain, item = vacated, wanted_by[vacated]
    return []
