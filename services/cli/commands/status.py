"""`reberth status`."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from reberth.events.redis.server import HALTS, Unavailable
from reberth.events.support.text import counted, duration, listing, unknown
from reberth.events.views import HostView, PlanView, ResourceView, Status, unprotected_on
from reberth.services.cli import server
from reberth.services.cli.display import output, tables
from reberth.services.cli.display.progress import copy_of
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl

if TYPE_CHECKING:
    from reberth.events.client import Client

MOST_ROWS = 60  # Beyond this, a table shows only what needs attention.


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List all of a large pool.")] = False,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Only this host.")] = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Show hosts, resources, open plans, leases and alerts.

    A large pool is summed up, and only what needs attention is listed.
    """
    with server.connect(redis, prefix) as client:
        if watch:
            with suppress(KeyboardInterrupt):
                _watch(client, host, everything, json)
        elif json:
            output.document(_only(_current(client), host))
        else:
            show(_only(_current(client), host), everything or host is not None)


def show(pool: Status, everything: bool = False) -> None:
    output.show(lines(pool, everything))


def lines(pool: Status, everything: bool = False) -> list[str]:
    sections = [
        [line for text, style in _headline(pool) for line in output.wrapped(text, style)],
        _alerts(pool, everything),
        [line for plan in pool.plans[:MOST_ROWS] for line in _plan(plan, pool)],
        _advice(pool, everything),
        _hosts(pool, everything),
        _resources(pool, everything),
        _unprotected(pool, everything),
        _rules(pool, everything),
        tables.leases({n: v for n, v in pool.leases.items() if everything or v.state != "ended"}),
    ]
    return [line for section in sections if section for line in ["", *section]][1:]


def _current(client: "Client") -> Status:
    """A restored log has nothing published until a controller leads, yet its pool is not empty."""
    published = client.status()
    if published.position or published.vitals:
        return published
    from reberth.services.audit import replay

    replayed = replay.status(server.live_state(client))
    return replace(replayed, alerts=(*published.alerts, *replayed.alerts))


def _only(pool: Status, host: str | None) -> Status:
    if host is None:
        return pool
    if host not in pool.hosts:
        raise unknown("host", host, pool.hosts)
    there = {
        name: view
        for name, view in pool.resources.items()
        if host in (view.host, view.to, *view.also_on)
    }
    hosts = {host: pool.hosts[host]}
    vitals = pool.vitals and pool.vitals.with_load(pool.vitals.load, hosts)
    return replace(
        pool, hosts=hosts, resources=there, unprotected=unprotected_on(hosts), vitals=vitals
    )


def _watch(client: "Client", host: str | None, everything: bool, json: bool) -> None:
    """Redraw a terminal. Elsewhere, print the status again whenever it changes."""
    last: object = None
    while True:
        began = time.monotonic()
        try:
            pool = _only(client.status(), host)
        except Unavailable as error:
            if last is None:
                raise
            if last != error.message:
                output.warn(f"{error.message}; what is shown is out of date")
            last = error.message
        else:
            shown = None if json else lines(pool, everything or host is not None)
            seen = shown or (pool.position, pool.alerts)
            if seen != last:
                _redraw(pool, shown)
            last = seen
        time.sleep(max(0.5, 4 * (time.monotonic() - began)))


def _redraw(pool: Status, shown: list[str] | None) -> None:
    if shown is None:
        output.document(pool)
    elif sys.stdout.isatty():
        output.screen(shown)
    else:
        output.show([*shown, ""])


def _headline(pool: Status) -> Iterator[tuple[str, str]]:
    led = all(alert.code != "no-leader" for alert in pool.alerts)
    halts = [alert for alert in pool.alerts if alert.code in HALTS]
    for alert in halts:
        yield f"{alert.message}. Until then nothing fails over.", "bad"
    if halts and not pool.hosts:
        return
    if not led and not halts:
        yield "No controller leads: nothing fails over, and this may be out of date.", "bad"
    if not pool.hosts and not pool.resources:
        yield "The pool is empty. Start with `reberth adopt` or `reberth apply FILE`.", ""
    elif pool.mode == "armed":
        yield "Armed.", "bold"
    else:
        yield "Observing: nothing is touched until `reberth arm`.", "warn"
    if pool.hosts:
        yield tables.tally("host", (host.state for host in pool.hosts.values())), ""
    if pool.resources:
        yield tables.tally("resource", (view.state for view in pool.resources.values())), ""
    if pool.broken_wishes:
        rules = f"{counted(len(pool.broken_wishes), 'soft rule')} not met"
        yield f"{rules} ({listing(pool.broken_wishes)}); try `reberth rebalance`.", "warn"
    if pool.unprotected:
        count = counted(len(pool.unprotected), "unprotected domain")
        yield f"{count}, which nothing would restart; see `reberth protect`.", "warn"
    vitals = pool.vitals if led else None
    if vitals and vitals.tolerance and pool.hosts:
        short = vitals.tolerance.at_least < pool.tolerate
        holds = f"Survives {tables.tolerated(vitals.tolerance)}"
        yield f"{holds}; the target is {pool.tolerate}.", "bad" if short else ""
    elif pool.tolerate:
        yield f"The target is to survive {counted(pool.tolerate, 'host failure')}.", ""
    # The vitals can be a second older than the list of hosts.
    if vitals and (strangers := sorted(set(vitals.undeclared) - set(pool.hosts))):
        yield f"Agents that are not in the pool: {listing(strangers)}.", "warn"
    if vitals and vitals.malformed:
        counts = (f"{count:,} from {source}" for source, count in vitals.malformed.items())
        yield f"Malformed entries set aside: {listing(counts)}.", "warn"


def _alerts(pool: Status, everything: bool) -> list[str]:
    alerts = [alert for alert in pool.alerts if alert.code not in ("no-leader", *HALTS)]
    listed = alerts if everything else alerts[:MOST_ROWS]
    now = max(pool.at, pool.vitals.at if pool.vitals else 0)
    rows: list[list[output.Cell]] = [
        [(a.code, "bad"), duration(max(1, round(now - a.since))) if a.since else "", a.message]
        for a in listed
    ]
    return output.columns(["alert", "for", "message"], rows) + _more(len(alerts) - len(listed))


def _plan(plan: PlanView, pool: Status) -> Iterator[str]:
    done = sum(view.state == "done" for view in plan.steps)
    progress = f"{done:,} of {counted(len(plan.steps), 'step')} done"
    yield from output.wrapped(f"Plan {plan.id} ({plan.kind}): {plan.why}; {progress}", "busy")
    for step in [view.step for view in plan.steps if view.state == "ordered"][:8]:
        share = f" {copy}" if (copy := copy_of(step.resource, pool.vitals)) else ""
        yield from output.wrapped(tables.step(step) + share, indent="  ")


def _advice(pool: Status, everything: bool) -> list[str]:
    moves = pool.vitals.advice if pool.vitals else ()
    listed = moves if everything else moves[:MOST_ROWS]
    hint = output.wrapped("`reberth rebalance` makes these moves.", "dim") if moves else []
    return tables.advice(listed) + _more(len(moves) - len(listed), "move") + hint


def _hosts(pool: Status, everything: bool) -> list[str]:
    listed, loads = list(pool.hosts), pool.vitals.load if pool.vitals else {}
    if not everything and len(listed) > MOST_ROWS:
        contended = {name for name, load in loads.items() if load.contended}
        odd = [name for name, host in pool.hosts.items() if _odd_host(host) or name in contended]
        listed = odd[:MOST_ROWS]
    gaps = pool.vitals.worst_gaps if pool.vitals and pool.mode == "observe" else {}
    table = tables.hosts({name: pool.hosts[name] for name in _by_number(listed)}, gaps, loads)
    return table + _more(len(pool.hosts) - len(listed), "host")


def _odd_host(host: HostView) -> bool:
    return host.state != "up" or host.service != "open" or host.reason is not None


def _resources(pool: Status, everything: bool) -> list[str]:
    listed = list(pool.resources)
    if not everything and len(listed) > MOST_ROWS:
        listed = [name for name, view in pool.resources.items() if _odd_resource(view)][:MOST_ROWS]
    loads = pool.vitals.load if pool.vitals else {}
    table = tables.resources({name: pool.resources[name] for name in _by_number(listed)}, loads)
    return table + _more(len(pool.resources) - len(listed), "resource")


def _unprotected(pool: Status, everything: bool) -> list[str]:
    listed = pool.unprotected if everything else pool.unprotected[:MOST_ROWS]
    rows: list[list[output.Cell]] = [
        [(each.domain, "warn"), pool.hosts[each.host].unprotected[each.domain], each.host]
        for each in listed
    ]
    hidden = len(pool.unprotected) - len(listed)
    return output.columns(["unprotected", "state", "host"], rows) + _more(hidden, "domain")


def _rules(pool: Status, everything: bool) -> list[str]:
    odd = [name for name, r in pool.rules.items() if r.broken or r.state == "contradictory"]
    listed = odd if everything else odd[:MOST_ROWS]
    return tables.rules({n: pool.rules[n] for n in listed}) + _more(len(odd) - len(listed), "rule")


def _odd_resource(view: ResourceView) -> bool:
    as_wanted = view.state == ("running" if view.wanted == "started" else "stopped")
    return bool(view.failures) or not (as_wanted or view.wanted == "ignored")


def _by_number(names: list[str]) -> list[str]:
    """So that vm2 comes before vm10."""
    return sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))


def _more(hidden: int, noun: str = "alert") -> list[str]:
    return (
        output.wrapped(f"{counted(hidden, noun)} not listed; see --all.", "dim") if hidden else []
    )
