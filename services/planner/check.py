"""Check that a pool's rules can all hold, and list the rules in force for `reberth check`."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from reberth.events.spec import PoolSpec
from reberth.events.support.text import listing
from reberth.services.planner import preferences
from reberth.services.planner.clauses import Colocation, Preference, Separation
from reberth.services.planner.conflicts import Conflict
from reberth.services.planner.model import Leases, Model, model_of
from reberth.services.planner.situation import why_not_live

RuleState = Literal["enabled", "disabled", "ineffective", "contradictory"]

_ALL = 1_000_000  # `--explain` is the place where no list is cut short.


class Verdict(Struct, frozen=True):
    """The result of a check, in the shape that `reberth check --json` prints."""

    conflicts: tuple[Conflict, ...]
    rules: dict[str, RuleState]
    warnings: tuple[str, ...]
    proven: bool


def check(spec: PoolSpec, leases: Leases) -> Verdict:
    model = model_of(spec, leases)
    states: dict[str, RuleState] = {
        name: "enabled" if rule.enabled else "disabled" for name, rule in spec.rules.items()
    }
    for name in (*model.ineffective, *model.unusable):
        states[name] = "ineffective"
    for name in model.set_aside.keys() - model.unusable.keys():
        states[name] = "contradictory"
    return Verdict(tuple(model.conflicts), states, tuple(_warnings(model)), model.proven)


def set_aside(spec: PoolSpec, leases: Leases) -> dict[str, str]:
    """Enabled rules that the planner is not applying, and why."""
    return model_of(spec, leases).set_aside


def _warnings(model: Model) -> Iterator[str]:
    for name in model.ineffective:
        yield f"rule {name} has too few resources to have any effect"
    for name, why in model.unusable.items():
        yield f"rule {name} is set aside: {why}"
    for name, spec in model.spec.resources.items():
        if tie := why_not_live(spec):
            yield f"{name} cannot live-migrate, as {tie}"
    labels = {c.by: c.rule for c in reversed(model.clauses) if isinstance(c, Separation)}
    for label in sorted(filter(None, labels)):
        if bare := [host for host in model.hosts if label not in model.spec.hosts[host].labels]:
            yield (
                f"rule {labels[label]} keeps resources apart by {label}, but there is no such "
                f"label on {listing(bare)}; each counts as a {label} of its own"
            )
    if not model.hosts:
        if model.spec.rules:
            yield "the pool has no hosts, so its rules were not checked against any"
    elif nowhere := sorted(name for name, traits in model.traits.items() if not traits.allowed):
        yield f"the leases leave no host for {listing(nowhere)}"


def canonical(spec: PoolSpec, leases: Leases) -> list[str]:
    """The rules in force once groups are merged and have inherited their members' rules."""
    model = model_of(spec, leases)
    about: dict[tuple[str, ...], list[Colocation | Preference]] = {}
    for clause in model.clauses:
        for group in dict.fromkeys(map(model.groups.of, clause.resources)):
            found = about.setdefault(group, [])
            if isinstance(clause, Colocation | Preference):
                found.append(clause)
    lines = [line for group in sorted(about) for line in _group_lines(model, group, about[group])]
    for clause in model.clauses:
        if isinstance(clause, Separation) or (isinstance(clause, Colocation) and not clause.strict):
            kind = "together" if isinstance(clause, Colocation) else "apart"
            by = f" by {clause.by}" if isinstance(clause, Separation) and clause.by else ""
            groups = dict.fromkeys(map(model.groups.of, clause.resources))
            names = listing(map(_label, groups), _ALL)
            lines.append(
                f"{names}: {kind}{by}{'' if clause.strict else ' if possible'} ({clause.rule})"
            )
    for name in sorted(leases.keys() & spec.leases.keys()):
        lease = spec.leases[name]
        confined = ", who may run nowhere else" if lease.confine else ""
        tenants = listing(lease.tenants, _ALL)
        lines.append(f"{listing(leases[name], _ALL)}: only for {tenants}{confined} (lease {name})")
    return lines + [f"{name}: set aside: {why}" for name, why in sorted(model.set_aside.items())]


def _label(group: tuple[str, ...]) -> str:
    return group[0] if len(group) == 1 else f"[{', '.join(group)}]"


def _group_lines(
    model: Model, group: tuple[str, ...], clauses: list[Colocation | Preference]
) -> Iterator[str]:
    def line(text: str, rules: Iterator[str]) -> str:
        return f"{_label(group)}: {text} ({', '.join(dict.fromkeys(rules))})"

    traits = model.traits[group[0]]
    if len(group) > 1:
        yield line("together", (c.rule for c in clauses if isinstance(c, Colocation) and c.strict))
    if traits.limits:
        hosts = listing(model.names(traits.allowed), _ALL) or "no host"
        yield line(f"only on {hosts}", (limit.rule for limit in traits.limits))
    tiers = preferences.tiers(traits.host_scores, traits.allowed)
    if len(tiers) > 1 and any(isinstance(clause, Preference) for clause in clauses):
        order = ", then ".join(listing(model.names(tier), _ALL) for tier in tiers[:-1])
        yield line(f"prefers {order}", (c.rule for c in clauses if isinstance(c, Preference)))
