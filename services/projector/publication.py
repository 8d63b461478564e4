"""What has to be published so that workers and `status` see the state as it is now."""

from reberth.events.alerts import Alert
from reberth.events.definitions import Launch
from reberth.events.facts import Ordered
from reberth.events.orders import Order
from reberth.events.views import Message, PlanView, Publication, RuleView, Target
from reberth.services.projector import devices, views
from reberth.services.projector.changes import Changes
from reberth.services.projector.definitions import for_agent, launch
from reberth.services.projector.index import Index, index_of
from reberth.services.projector.state import State


def publication(state: State, whole: bool = False) -> Publication:
    index = index_of(state)
    changed, index.unpublished = index.unpublished, Changes()
    if whole:
        changed.hosts = dict.fromkeys(state.hosts)
        changed.resources = dict.fromkeys(state.resources)
        changed.plans = dict.fromkeys([*state.ended_plans, *state.plans])
        changed.outbox = dict.fromkeys(state.outbox)
        changed.orders = {(plan, key): None for plan in index.orders for key in index.orders[plan]}
        index.published_rules = None
    orders: dict[int, dict[str, Order | None]] = {}
    for plan, key in changed.orders:
        ordered = index.orders.get(plan, {}).get(key)
        orders.setdefault(plan, {})[key] = _order(state, ordered) if ordered else None
    hosts = views.host_views(state, [name for name in changed.hosts if name in state.hosts])
    return Publication(
        pool=views.pool_view(state),
        whole=whole,
        hosts={name: hosts.get(name) for name in changed.hosts},
        resources={
            name: views.resource_view(state, name) if name in state.resources else None
            for name in changed.resources
        },
        rules=_rules(state, index),
        plans={number: _plan(state, number) for number in changed.plans},
        orders=orders,
        targets={name: _target(state, name) for name in changed.hosts},
        outbox={position: _message(state, position) for position in changed.outbox},
    )


def assume_published(state: State) -> None:
    """Another leader has published the state as it is now."""
    index = index_of(state)
    index.unpublished, index.published_rules = Changes(), None


def _rules(state: State, index: Index) -> dict[str, RuleView] | None:
    basis = (
        state.spec.rules,
        state.broken_wishes,
        [each.subject for each in state.alerts.values() if each.code == Alert.RULE_SET_ASIDE],
    )
    if basis == index.published_rules:
        return None
    index.published_rules = basis
    return views.rule_views(state)


def _plan(state: State, number: int) -> PlanView | None:
    plan = state.plans.get(number) or state.ended_plans.get(number)
    return views.plan_view(plan) if plan else None


def _order(state: State, ordered: Ordered) -> Order:
    peer = state.spec.hosts.get(ordered.peer or "") if ordered.op == "migrate" else None
    spec, packed_xml = for_agent(state, ordered.resource, ordered.host)
    return Order(
        op=ordered.op,
        resource=ordered.resource,
        host=ordered.host,
        identity=state.hosts[ordered.host].identity,
        boot=ordered.boot,
        incarnation=ordered.incarnation,
        generation=ordered.generation,
        position=ordered.position,
        spec=spec,
        packed_xml=packed_xml,
        peer=ordered.peer,
        uri=peer.uri if peer else None,
        address=peer.migration_address if peer else None,
        bandwidth=state.spec.settings.migration_bandwidth if peer else 0,
        discard=ordered.discard,
        unsafe=state.spec.settings.unsafe_migration,
        launch=launch(state, ordered.resource, ordered.host) if ordered.op == "start" else Launch(),
    )


def _target(state: State, name: str) -> Target | None:
    if name not in state.hosts:
        return None
    host, spec = state.hosts[name], state.spec.hosts[name]
    unclaimed = host.fencing and host.fencing.claim is None
    # Only a drill may call a miswired device, and it must undo what it did.
    drilled = (host.power_on and host.alive) or (
        host.fencing and host.fencing.order.kind == "drill"
    )
    return Target(
        boot=host.boot,
        incarnation=host.incarnation,
        fence=(devices.fit_levels if drilled else devices.usable_levels)(state, name),
        uri=spec.uri,
        timeout=state.spec.settings.fence_timeout,
        attempt=host.fencing.order.position if host.fencing and unclaimed else None,
        claims={claim: each.claimant for claim, each in host.claims.items()},
        power_on=host.power_on and not host.claims,
        trusted=devices.trusted(state, name),
        running=host.fencing is not None and host.fencing.order.running,
    )


def _message(state: State, position: int) -> Message | None:
    unsent = state.outbox.get(position)
    if unsent is None:
        return None
    alert = views.alert_view(unsent.alert)
    return Message(alert, unsent.resolved, unsent.alert.position, state.spec.settings.notify)
