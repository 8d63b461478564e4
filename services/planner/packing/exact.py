"""Pack with the CP-SAT solver."""

from collections import defaultdict
from typing import Any

from reberth.services.planner import cpsat
from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.packing.problem import NO, NOT_KNOWN, Packing, PackingProblem


def solve_exactly(problem: PackingProblem, budget: Budget) -> Packing:
    if budget.solver <= 0 or sum(map(int.bit_count, problem.options)) > cpsat.MAX_CHOICES:
        return NOT_KNOWN
    model = cpsat.new_model()
    on = [{host: model.new_bool_var("") for host in bits(mask)} for mask in problem.options]
    for choices in on:
        model.add_exactly_one(choices.values())
    for host in problem.hosts:
        guests = [
            (need, at[host]) for need, at in zip(problem.needs, on, strict=True) if host in at
        ]
        for dimension, room in enumerate(problem.room[host]):
            if sum(need[dimension] for need, _ in guests) > room:
                model.add(sum(need[dimension] * there for need, there in guests) <= room)
    for rivals in problem.apart:
        by_domain: dict[int, list[Any]] = defaultdict(list)
        for item in rivals.items:
            for host, there in on[item].items():
                by_domain[rivals.domains[host]].append(there)
        for contenders in by_domain.values():
            model.add_at_most_one(contenders)
    answer = cpsat.run(model, budget)
    if answer.value is None:
        return NO if answer.proven else NOT_KNOWN
    chosen = (host for at in on for host, there in at.items() if answer.value(there))
    return Packing(True, tuple(chosen))
