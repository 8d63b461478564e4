"""Logs each order before a worker sees it, and issues it again until it ends (safety rule 2)."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.jobs import Job
from reberth.events.orders import CutShort, Order, OrderOp, Survey
from reberth.events.spec import Op, ResourceSpec
from reberth.events.support.text import listing
from reberth.services.controller.context import Context
from reberth.services.controller.timers import POOL

SEND_AGAIN = 2.0
ASK_AGAIN = 10.0  # After an answer that settled nothing, unless the agent has news first.
OVERDUE = 30.0  # Beyond the op's own timeout.
_TIMEOUT_OF: dict[OrderOp, Op] = {"start": "start", "stop": "stop", "migrate": "migrate"}


def issue(
    ctx: Context,
    op: OrderOp,
    name: str,
    host: str,
    *,
    peer: str | None = None,
    plan: int = 0,
    step: int = 0,
    discard: bool = False,
    cause: int | None = None,
) -> facts.Ordered:
    target = ctx.state.hosts[host]
    order = facts.Ordered(
        op=op,
        resource=name,
        host=host,
        boot=target.boot,
        incarnation=target.incarnation,
        generation=ctx.state.generation + 1,
        peer=peer,
        plan=plan,
        step=step,
        discard=discard,
    )
    ctx.leader.orders.unsent.setdefault(plan, ctx.record(order, cause))
    return order


def watch(ctx: Context, name: str, host: str, peer: str | None = None) -> None:
    """Ask whether the resource is there, unless the host has only just said that it cannot tell."""
    if not was_just_unsure(ctx, name, host):
        issue(ctx, "watch", name, host, peer=peer)


def note_unsure(ctx: Context, name: str, host: str) -> None:
    ctx.leader.orders.unsure.start((name, host), ASK_AGAIN)


def note_in_time(ctx: Context, name: str, host: str) -> None:
    """An OCF agent may advise a longer timeout than the pool knows of."""
    if name in ctx.state.resources:
        ctx.leader.orders.in_time.start((name, host), OVERDUE, background=True)


def was_just_unsure(ctx: Context, name: str, host: str) -> bool:
    return ctx.leader.orders.unsure.running((name, host))


def may_ask_again(ctx: Context, name: str, host: str) -> None:
    ctx.leader.orders.unsure.cancel((name, host))


def forget(ctx: Context, name: str, host: str) -> None:
    """It changes nothing on the host, and the next inventory shows if it was lost."""
    if not ctx.leader.orders.forget_sent.every((name, host), SEND_AGAIN):
        return
    logged = issue(ctx, "forget", name, host)
    order = Order(
        op="forget",
        resource=name,
        host=host,
        identity=ctx.state.hosts[host].identity,
        boot=logged.boot,
        incarnation=logged.incarnation,
        generation=logged.generation,
        position=logged.position,
        spec=ResourceSpec(),
    )
    ctx.turn.notices.append((host, order))


def cut_short(ctx: Context, order: facts.Ordered) -> None:
    """The order still ends with a report of its own, so this needs no event."""
    name, timer = order.resource, ctx.leader.orders.cut_short
    heard = ctx.state.hosts[order.host].state == "up"
    if heard and timer.every((name, order.host), SEND_AGAIN, order.generation):
        notice = CutShort(resource=name, boot=order.boot, generation=order.generation)
        ctx.turn.notices.append((order.host, notice))


def can_take_orders(ctx: Context, name: str, host: str) -> bool:
    target = ctx.state.hosts[host]
    blind = ctx.state.spec.resources[name].driver in target.machine.blind
    return target.state == "up" and not target.agent_left and not blind


def dispatch(ctx: Context) -> None:
    """Ask the workers to send what is new, and now and then all that is still open."""
    unsent, hosts = ctx.leader.orders.unsent, ctx.state.hosts
    for plan, orders in ctx.index.orders.items():
        if not any(hosts[order.host].state == "up" for order in orders.values()):
            continue
        if ctx.leader.orders.sent.every(str(plan), SEND_AGAIN + len(orders) / 1000):
            ctx.turn.jobs.append(Job("advance", f"{plan}/0"))
        elif plan in unsent:
            ctx.turn.jobs.append(Job("advance", f"{plan}/{unsent[plan]}"))
    unsent.clear()


def review(ctx: Context) -> None:
    open_orders = ctx.index.orders
    if open_orders and not ctx.leader.orders.reviewed.every(POOL, 10, background=True):
        return
    _ask_about_old_starts(ctx)
    late = {
        order.host
        for orders in open_orders.values()
        for order in orders.values()
        if ctx.state.hosts[order.host].state == "up" and _is_overdue(ctx, order)
    }
    message = f"orders to {listing(sorted(late))} have had no answer; is a worker running?"
    ctx.alert(Alert.ORDER_OVERDUE, "", message if late else None)


def _ask_about_old_starts(ctx: Context) -> None:
    """A start period outlasts its agent, and the next one answers no repeat of the old order."""
    hosts = {
        order.host
        for orders in ctx.index.orders.values()
        for order in orders.values()
        if order.op == "start"
        and (host := ctx.state.hosts[order.host]).state == "up"
        and order.incarnation != host.incarnation
    }
    ctx.turn.notices.extend((host, Survey(full=True)) for host in sorted(hosts))


def _is_overdue(ctx: Context, order: facts.Ordered) -> bool:
    if ctx.leader.orders.in_time.running((order.resource, order.host)):
        return False
    spec = ctx.state.spec.resources[order.resource]
    timeout = spec.timeout(_TIMEOUT_OF.get(order.op, "monitor"))
    if order.op == "start" and spec.health:
        timeout += spec.start_period + spec.timeout("monitor")
    return ctx.now.wall - order.at > timeout + OVERDUE
