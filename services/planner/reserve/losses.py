"""Choose the sets of failed hosts to test, leaving out those that cannot be the worst."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.reserve.failure_model import FailureModel, slots
from reberth.services.planner.reserve.margins import Margin
from reberth.services.planner.vectors import Vector, within

_SUSPECTS = 8  # Of each sort: the narrowest sets of hosts, the widest rules, the largest sizes.


def suspects(failures: FailureModel) -> Iterator[list[int]]:
    """The hosts in several orders, each of which is likely to do harm soon when they fail so."""
    by_room = [_by_room(failures, dimension) for dimension in range(failures.dimensions)]
    yield from by_room
    worst = by_room[0]
    narrow = sorted({load.allowed for load in failures.kinds} - {failures.open}, key=int.bit_count)
    for allowed in narrow[:_SUSPECTS]:
        homes = {h for load, at in failures.kinds.items() if load.allowed == allowed for h in at}
        yield sorted(worst, key=lambda host: (host not in homes, not allowed >> host & 1))
    for rule in sorted(failures.aparts, key=lambda rule: -rule.widest)[:_SUSPECTS]:
        yield sorted(worst, key=lambda host: host not in rule.residents)
    sizes = sorted({load.size for load in failures.kinds if any(load.size)}, key=failures.bulk)
    for size in reversed(sizes[-_SUSPECTS:]):
        yield _by_slots(failures, size)


def _by_room(failures: FailureModel, dimension: int) -> list[int]:
    def cost(host: int) -> int:
        sent = sum(load.size[dimension] for load in failures.loads[host])
        return sent + failures.free[host][dimension]

    return sorted(failures.counted, key=cost, reverse=True)


def _by_slots(failures: FailureModel, size: Vector) -> list[int]:
    sent = Counter(h for load, at in failures.kinds.items() if within(size, load.size) for h in at)
    order = sorted(
        failures.counted, key=lambda host: -sent[host] - slots(size, failures.free[host])
    )
    first = next((host for host in order if sent[host]), None)
    return sorted(order, key=lambda host: host != first)


class Losses:
    """Lists failures up to symmetry and dominance.

    Losing one host is no better than losing another when the rules treat both alike, it has at
    least as much room, and it sends at least as much. So a failure that spares the first and
    takes the second need not be tried: exchanging the two gives one that is as bad.
    """

    def __init__(self, failures: FailureModel, budget: Budget) -> None:
        self._failures = failures
        self._budget = budget
        self._milder: dict[int, frozenset[int]] = {}
        self.complete = True

    def of(self, count: int, margins: Sequence[Margin] | None) -> Iterator[tuple[int, ...]]:
        """The failures of `count` hosts that `margins` do not cover, the worst first."""
        if count == 1:  # Comparing hosts would take longer than trying them.
            yield from ((host,) for host in self._order if not _covered(margins, (host,), (), 0))
            return
        stack: list[tuple[tuple[int, ...], list[int]]] = [((), self._order)]
        while stack:
            failed, others = stack.pop()
            more = count - len(failed)
            if not self._budget.spend(4 + len(others) * (1 + len(margins or ())) // 4):
                self.complete = False
                return
            if len(others) < more or _covered(margins, failed, others, more):
                continue
            if not more:
                yield failed
                continue
            host, *rest = others
            milder = self._milder_than(host)
            stack.append((failed, [other for other in rest if other not in milder]))
            stack.append(((*failed, host), rest))

    @cached_property
    def _order(self) -> list[int]:
        """No host comes after a milder one."""
        failures = self._failures

        def harm(host: int) -> float:
            loads = failures.loads[host]
            return failures.bulk(failures.free[host]) + sum(
                failures.bulk(load.size) for load in loads
            )

        return sorted(failures.counted, key=harm, reverse=True)

    @cached_property
    def _roles(self) -> list[int]:
        """Hosts with the same number are alike to every rule and lease."""
        failures = self._failures
        marks: list[list[Hashable]] = [[] for _ in failures.free]
        everyone = (1 << len(marks)) - 1
        for number, allowed in enumerate({load.allowed for load in failures.kinds}):
            fewer = min(allowed, everyone & ~allowed, key=int.bit_count)
            for host in bits(fewer):
                marks[host].append(("allowed", number))
        for domains in {id(rule.domains): rule.domains for rule in failures.aparts}.values():
            for host, domain in enumerate(domains):
                marks[host].append(("domain", 0 if domain == 1 << host else domain))
        for number, rule in enumerate(failures.aparts):
            for host in rule.residents:
                marks[host].append(("apart", number))
        for host, loads in enumerate(failures.loads):
            marks[host] += sorted(load for load in loads if load.apart)
        for host in bits(failures.split):
            marks[host].append(("split", host))
        roles: dict[Hashable, int] = {}
        return [roles.setdefault(tuple(each), len(roles)) for each in marks]

    @cached_property
    def _plain(self) -> list[dict[int, list[Vector]]]:
        """For each host, the sizes of its other loads by their allowed hosts, largest first."""
        found: list[dict[int, list[Vector]]] = [{} for _ in self._failures.loads]
        for sizes, loads in zip(found, self._failures.loads, strict=True):
            for load in sorted(loads, reverse=True):
                if not load.apart:
                    sizes.setdefault(load.allowed, []).append(load.size)
        return found

    def _milder_than(self, host: int) -> frozenset[int]:
        if host not in self._milder:
            alike = [other for other in self._order if self._roles[other] == self._roles[host]]
            self._budget.spend(2 * len(alike))
            self._milder[host] = frozenset(each for each in alike if self._outweighs(host, each))
        return self._milder[host]

    def _outweighs(self, host: int, other: int) -> bool:
        ours = self._plain[host]
        return within(self._failures.free[other], self._failures.free[host]) and all(
            len(sizes) <= len(ours.get(allowed, ())) and all(map(within, sizes, ours[allowed]))
            for allowed, sizes in self._plain[other].items()
        )


def _covered(
    margins: Sequence[Margin] | None, failed: Sequence[int], others: Sequence[int], more: int
) -> bool:
    return margins is not None and all(each.holds(failed, others, more) for each in margins)
