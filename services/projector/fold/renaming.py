"""A resource takes another name, wherever the state has the old one."""

from typing import TypeVar

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.spec import PoolSpec
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Hold, Search, State

T = TypeVar("T")
folds = Folds()

# An agent reports nothing of a domain under its new name until it has let go of the old one.
RENAMED = Search("everywhere", "it was renamed")


@folds.on
def _renamed(state: State, event: facts.ResourceRenamed) -> None:
    old, new = event.was, event.resource
    state.spec, state.resources = _spec(state.spec, old, new), _keyed(state.resources, old, new)
    state.touched.resources[old] = None
    resource = state.resource(new)
    resource.former_names = resource.former_names | {old: event.position}
    resource.search = RENAMED
    resource.holds = {
        host: Hold(hold.state, watched=False) for host, hold in resource.holds.items()
    }
    for failure in resource.all_failures():
        resource.failures[failure.host][failure.op] = replace(failure, resource=new)
    for host in state.hosts.values():
        host.holds, host.away = _keyed(host.holds, old, new), _keyed(host.away, old, new)
        host.condemned = new if host.condemned == old else host.condemned
    state.broken_wishes = {
        rule: replace(wish, resources=_listed(wish.resources, old, new))
        for rule, wish in state.broken_wishes.items()
    }


def _spec(spec: PoolSpec, old: str, new: str) -> PoolSpec:
    resources = {
        name: replace(each, after=_listed(each.after, old, new)) if old in each.after else each
        for name, each in _keyed(spec.resources, old, new).items()
    }
    if resources[new].is_guest:
        domain = resources[new].domain or old
        resources[new] = replace(resources[new], domain=None if domain == new else domain)
    rules = {
        name: replace(rule, resources=_listed(rule.resources, old, new))
        for name, rule in spec.rules.items()
        if old in rule.resources
    }
    return replace(spec, resources=resources, rules=spec.rules | rules)


def _keyed(table: dict[str, T], old: str, new: str) -> dict[str, T]:
    return {new if key == old else key: table[key] for key in table} if old in table else table


def _listed(names: tuple[str, ...], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)
