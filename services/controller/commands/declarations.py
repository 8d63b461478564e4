"""`apply`, `remove` and the `rule` commands, each as an amendment to the declared pool."""

from collections.abc import Container, Mapping
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.errors import BadInput, Refused
from reberth.events.spec import LeaseSpec, ResourceSpec, RuleSpec, Wanted
from reberth.services.controller.background import Task
from reberth.services.controller.commands import guest_xml, written_xml
from reberth.services.controller.commands.arming import require_fit_to_arm
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.pool_change import PoolChange, amend
from reberth.services.controller.commands.preconditions import known
from reberth.services.controller.commands.written_xml import Written
from reberth.services.controller.context import Context
from reberth.services.planner.rules import registry
from reberth.services.projector.fold.pool import changed
from reberth.services.projector.state import State

T = TypeVar("T")


def apply(ctx: Context, command: commands.Apply) -> Task[Decision]:
    given = yield from written_xml.read_all(
        ctx, command, command.pool.resources, command.packed_xml
    )
    return (yield from amend(ctx, command, lambda: _applied(ctx, command, given)))


def _applied(ctx: Context, command: commands.Apply, given: Mapping[str, Written]) -> PoolChange:
    state, old, pool, prune = ctx.state, ctx.state.spec, command.pool, command.prune
    settings = command.settings_over(old.settings)
    settings = replace(settings, guest_state=settings.guest_state or None)  # "" as in a file.
    hosts = pool.hosts if prune else old.hosts | pool.hosts
    guests = {
        name: guest_xml.applied(state, name, new, command.force) for name, new in given.items()
    }
    resources = {name: _as_stored(state, name, each.spec, hosts) for name, each in guests.items()}
    redefined = {name: resources[name] for name, each in guests.items() if each.redefined}
    revived = {
        name: lease
        for name, lease in pool.leases.items()
        if name in state.leases
        and state.leases[name].state == "ended"
        and (lease.end is None or lease.end > ctx.now.wall)
    }
    change = facts.PoolChanged(
        settings=None if settings == old.settings else settings,
        hosts=_differences(old.hosts, pool.hosts, prune),
        resources=_differences(old.resources, resources, prune) | redefined,
        redefined=tuple(redefined),
        rules=_differences(old.rules, pool.rules, prune),
        leases=_differences(old.leases, pool.leases, prune) | revived,
        storage=_differences(old.storage, pool.storage, prune),
    )
    guest_xml.require_own_domains(state, change.resources)
    mode = pool.settings.mode or state.mode
    if mode == "armed" and (state.mode != "armed" or not old.hosts):
        require_fit_to_arm(ctx, changed(old, change))
    wanted: dict[str, Wanted] = {
        name: spec.state
        for name, spec in pool.resources.items()
        if spec.state
        and spec.state != (state.resources[name].declared if name in state.resources else "started")
    }
    written = [name for name, rule in change.rules.items() if rule]
    warnings = tuple(warning for each in guests.values() for warning in each.warnings)
    return PoolChange(
        change,
        wanted,
        None if mode == state.mode else mode,
        written,
        warnings=warnings,
        definitions=written_xml.packed_by_digest(given),
    )


def _as_stored(state: State, name: str, spec: ResourceSpec, hosts: Container[str]) -> ResourceSpec:
    """`host` means nothing after the first start."""
    old = state.spec.resources.get(name)
    if old and state.resources[name].last_host and spec.host != old.host:
        spec = replace(spec, host=old.host if old.host in hosts else None)
    return replace(spec, state=None) if spec.state else spec


def _differences(old: Mapping[str, T], new: Mapping[str, T], prune: bool) -> dict[str, T | None]:
    found: dict[str, T | None] = {name: each for name, each in new.items() if old.get(name) != each}
    return found | {name: None for name in old if prune and name not in new}


def remove(ctx: Context, command: commands.Remove) -> Task[Decision]:
    return amend(ctx, command, lambda: _removed(ctx.state, command))


def _removed(state: State, command: commands.Remove) -> PoolChange:
    """Whatever mentions them is reworded. A removed resource keeps running, unmanaged."""
    spec, resources, hosts = state.spec, set(command.resources), set(command.hosts)
    if not resources and not hosts:
        raise BadInput("nothing-named", "name a resource or a host to remove")
    for name in command.resources:
        known("resource", name, spec.resources)
    for name in command.hosts:
        known("host", name, spec.hosts)
    leases = {
        name: kept
        for name, lease in spec.leases.items()
        if (kept := _lease_without(state, name, lease, hosts))
    }
    rules = {name: _rule_without(rule, resources, hosts) for name, rule in spec.rules.items()}
    reworded = {
        name: replace(
            each,
            host=None if each.host in hosts else each.host,
            after=tuple(other for other in each.after if other not in resources),
            reservation=each.reservation if _lease_of(each) in leases else None,
        )
        for name, each in spec.resources.items()
        if name not in resources
    }
    storage = {
        name: replace(each, hosts=tuple(host for host in each.hosts if host not in hosts))
        for name, each in spec.storage.items()
    }
    for name, each in storage.items():
        if spec.storage[name].hosts and not each.hosts:  # That would read as every host.
            raise Refused("host-in-use", f"no host would be left to use storage {name}")
    change = facts.PoolChanged(
        hosts=dict.fromkeys(command.hosts),
        storage=_differences(spec.storage, storage, prune=True),
        resources=_differences(spec.resources, reworded, prune=True),
        rules=_differences(spec.rules, {n: r for n, r in rules.items() if r.resources}, prune=True),
        leases=_differences(spec.leases, leases, prune=True),
    )
    return PoolChange(change)


def _lease_of(resource: ResourceSpec) -> str:
    return (resource.reservation or "").partition("/")[0]


def _lease_without(state: State, name: str, lease: LeaseSpec, hosts: set[str]) -> LeaseSpec | None:
    """An ended lease goes with its host. A `count` lease finds itself another."""
    if not (named := [host for host in lease.hosts if host in hosts]):
        return lease
    if state.leases[name].state == "ended":
        return None
    raise Refused("lease", f"{named[0]} belongs to lease {name}; change or release that first")


def _rule_without(rule: RuleSpec, resources: set[str], hosts: set[str]) -> RuleSpec:
    rule = reduce(registry.without_resource, resources.intersection(rule.resources), rule)
    return reduce(registry.without_host, sorted(hosts), rule)


def add_rule(ctx: Context, command: commands.AddRule) -> Task[Decision]:
    name = command.name
    if ctx.state.spec.rules.get(name, command.rule) != command.rule:
        raise BadInput("rule-exists", f"there is a rule {name} already; remove it, or use apply")
    return _amend_rule(ctx, command, command.rule)


def switch_rule(
    ctx: Context, command: commands.EnableRule | commands.DisableRule
) -> Task[Decision]:
    rule = known("rule", command.name, ctx.state.spec.rules)
    return _amend_rule(
        ctx, command, replace(rule, enabled=isinstance(command, commands.EnableRule))
    )


def remove_rule(ctx: Context, command: commands.RemoveRule) -> Task[Decision]:
    known("rule", command.name, ctx.state.spec.rules)
    return _amend_rule(ctx, command, None)


def _amend_rule(
    ctx: Context,
    command: commands.AddRule | commands.EnableRule | commands.DisableRule | commands.RemoveRule,
    rule: RuleSpec | None,
) -> Task[Decision]:
    name = command.name
    rules = {} if ctx.state.spec.rules.get(name) == rule else {name: rule}
    written = [] if isinstance(command, commands.DisableRule | commands.RemoveRule) else [name]
    return amend(ctx, command, lambda: PoolChange(facts.PoolChanged(rules=rules), rules=written))
