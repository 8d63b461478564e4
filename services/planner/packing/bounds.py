"""Prove cheaply, by counting, that a packing problem has no solution."""

from collections.abc import Sequence
from itertools import accumulate

from reberth.services.planner.masks import bits, first, mask_of
from reberth.services.planner.packing.problem import PackingProblem
from reberth.services.planner.vectors import within


def narrowed(problem: PackingProblem) -> PackingProblem:
    """The same problem, without the options that are too small even for the item alone."""
    roomy = {
        need: mask_of(host for host in problem.hosts if within(need, problem.room[host]))
        for need in set(problem.needs)
    }
    options = [
        mask & roomy[need] for need, mask in zip(problem.needs, problem.options, strict=True)
    ]
    return PackingProblem(problem.needs, options, problem.room, problem.apart)


def cannot_fit(problem: PackingProblem) -> bool:
    return (
        not all(problem.options)
        or any(_too_many(problem, dimension) for dimension in range(len(problem.demand)))
        or any(
            crowded([problem.options[item] for item in rivals.items], rivals.domains)
            for rivals in problem.apart
        )
    )


def _too_many(problem: PackingProblem, dimension: int) -> bool:
    """Whether the largest few items exceed, in sum or in number, what their hosts can hold."""
    ranked = sorted(zip((need[dimension] for need in problem.needs), problem.options, strict=True))
    ranked.reverse()
    sums = accumulate(size for size, _ in ranked)
    hosts, looks = 0, 16
    for count, ((size, options), amount) in enumerate(zip(ranked, sums, strict=True), 1):
        hosts |= options
        following = ranked[count][0] if count < len(ranked) else 0
        if size > following and (looks > 0 or not following):
            looks -= 1
            rooms = [room for h in bits(hosts) if (room := problem.room[h][dimension]) >= size]
            if amount > sum(rooms) or count > sum(room // size for room in rooms):
                return True
    return False


def overcrowded_clique(problem: PackingProblem) -> list[int]:
    """Items that are all each other's rivals and have too few hosts, if a quick look finds any."""
    rivals = [0] * len(problem.needs)
    for each in problem.apart:
        among = mask_of(each.items)
        for item in each.items:
            rivals[item] |= among & ~(1 << item)
    hosts = tuple(1 << host for host in range(len(problem.room)))
    for seed in sorted(range(len(rivals)), key=lambda item: -rivals[item].bit_count())[:3]:
        clique, joinable = [seed], rivals[seed]
        while joinable:
            ties = {item: (rivals[item] & joinable).bit_count() for item in bits(joinable)}
            clique.append(max(ties, key=ties.__getitem__))
            joinable &= rivals[clique[-1]]
        if too_many := crowded([problem.options[item] for item in clique], hosts):
            return [clique[place] for place in too_many]
    return []


def crowded(options: Sequence[int], domains: tuple[int, ...]) -> list[int]:
    """Items that have fewer domains between them than they number, or none if each can have one."""
    owner: dict[int, int] = {}  # By domain.
    domain_of: dict[int, int] = {}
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
        while True:  # Each item on the path takes the domain that it wanted.
            owner[domain], vacated = item, domain_of.get(item)
            domain_of[item] = domain
            if vacated is None:
                break
            domain, item = vacated, wanted_by[vacated]
    return []
