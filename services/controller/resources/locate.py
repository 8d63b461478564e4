"""Asks the hosts whether they have a resource before it gets a new holder (safety rule 10)."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.drivers import DRIVERS, Driver
from reberth.events.facts import Reach
from reberth.events.orders import Survey
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions, start_gate
from reberth.services.controller.health import queued_writes
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.controller.leader_state import Locate, SearchRound
from reberth.services.controller.timers import POOL
from reberth.services.projector.state import Host

ASK_AGAIN = 2.0
PER_HOST = 0.0005  # The least time between surveys, so that a large pool shares each one.


def note(ctx: Context, name: str) -> None:
    """A search needs a survey that began after the resource's latest change."""
    searches, resource = ctx.leader.locate, ctx.state.resources.get(name)
    reason = resource and resource.search and (resource.search, resource.cause)
    if searches.reasons.get(name) == reason:
        return
    if name in searches.round_of:
        del searches.round_of.pop(name).names[name]
    if reason:
        searches.reasons[name], searches.unasked[name] = reason, None
    else:
        del searches.reasons[name]
        searches.unasked.pop(name, None)


def has_begun(ctx: Context, name: str) -> bool:
    return name in ctx.leader.locate.reasons


def answered(ctx: Context, signs: HostLiveness, nonce: str | None) -> None:
    token, _, number = (nonce or "").rpartition("/")
    if token == ctx.token and number.isdecimal():
        signs.surveyed = max(signs.surveyed, min(int(number), ctx.leader.locate.number))
        ctx.dirty = True


def under_way(ctx: Context) -> bool:
    """Whether more resources are about to need a place."""
    searches = ctx.leader.locate
    young = ctx.now.monotonic - ASK_AGAIN
    return bool(searches.unasked) or any(each.began > young for each in searches.rounds)


def hosts_are_failing(ctx: Context) -> bool:
    """Whether a silent host's resources may be about to need a search."""
    silent = (ctx.state.hosts[name] for name in ctx.liveness.silent)
    return any(host.holds and (host.state == "up" or host.fencing) for host in silent)


def decide(ctx: Context) -> None:
    searches, pause = ctx.leader.locate, PER_HOST * len(ctx.state.hosts)
    # After the last of several failures, there is nobody left to share a survey with.
    if searches.unasked and searches.surveyed.every(POOL, pause, hosts_are_failing(ctx)):
        _begin(ctx, searches)
    stuck = [each for each in searches.rounds if each.names and not _conclude(ctx, each)]
    searches.rounds = stuck
    late = [each for each in stuck if ctx.now.monotonic - each.began >= ASK_AGAIN]
    if not late:
        ctx.alert(Alert.AWAITING_HOSTS, "", None)
    if stuck and not ctx.leader.locate.survey_again.running(POOL):
        _chase(ctx, stuck, late)


def _begin(ctx: Context, searches: Locate) -> None:
    searches.number += 1
    rounds: dict[tuple[Reach, Driver, bool], SearchRound] = {}
    for name in searches.unasked:
        search = ctx.state.resources[name].search
        driver = ctx.state.spec.resources[name].driver
        key = (search.reach if search else "nearby"), driver, bool(search and search.moved)
        if key not in rounds:
            rounds[key] = SearchRound(searches.number, *key, ctx.now.monotonic)
        rounds[key].names[name] = None
        for host in start_gate.where_to_close(ctx, name):
            rounds[key].close_gate.setdefault(host, []).append(name)
        searches.round_of[name] = rounds[key]
    searches.unasked.clear()
    searches.rounds += rounds.values()
    ask(ctx, list(ctx.state.hosts))
    ctx.leader.locate.survey_again.start(POOL, ASK_AGAIN)


def next_number(ctx: Context) -> int:
    """Begin a survey for somebody else's purpose."""
    searches = ctx.leader.locate
    searches.number += 1
    return searches.number


def ask(ctx: Context, hosts: list[str]) -> None:
    """Each survey carries every probe that is due, since its answer stands for earlier ones."""
    searches, specs = ctx.leader.locate, ctx.state.spec.resources
    thorough = [each for each in searches.rounds if each.reach == "everywhere"]
    probed = (name for each in thorough if DRIVERS[each.driver].needs_probe for name in each.names)
    probes = {name: specs[name] for name in probed if name in specs}
    nonce, interval = f"{ctx.token}/{searches.number}", ctx.state.spec.settings.heartbeat
    for name in hosts:
        host, signs = ctx.state.hosts[name], ctx.liveness.by_host[name]
        if host.alive and host.boot:
            # An agent may still have a resource that was removed and is now declared again.
            full = signs.revision is None or any(_owes_answer(signs, each) for each in thorough)
            probe = {n: each for n, each in probes.items() if each.driver in host.machine.drivers}
            closing = (
                n
                for each in searches.rounds
                for n in each.close_gate.get(name, ())
                if n in each.names
            )
            survey = Survey(
                nonce=nonce,
                heartbeat=interval,
                full=full,
                probe=probe,
                close_gate=tuple(closing),
            )
            ctx.turn.notices.append((name, survey))


def is_awaited(host: Host, signs: HostLiveness, search: SearchRound) -> bool:
    if host.state == "fenced":
        return False
    emptied = host.state == "lost" and host.drained
    if emptied and not search.moved and search.names.keys().isdisjoint(host.left_running):
        return False
    if search.reach == "nearby" and (host.state != "up" or not host.boot):
        return False
    return _owes_answer(signs, search) or search.driver in host.machine.unseen


def _owes_answer(signs: HostLiveness, search: SearchRound) -> bool:
    # A domain is not reported while the agent knows it by the name of a removed resource.
    hidden = (
        signs.forget_pending
        and search.reach == "everywhere"
        and DRIVERS[search.driver].lists_guests
    )
    return hidden or signs.surveyed < search.number


def _awaited(ctx: Context, search: SearchRound) -> list[str]:
    by_host = ctx.liveness.by_host
    return [
        name for name, host in ctx.state.hosts.items() if is_awaited(host, by_host[name], search)
    ]


def _silent_last_host(ctx: Context, name: str, search: SearchRound) -> str | None:
    """Its start gate is open to the guest, so somebody could be starting it there."""
    resource = ctx.state.resources[name]
    last = resource.definition.host if resource.definition and not resource.orphaned else ""
    host = ctx.state.hosts.get(last)
    silent = host and host.state == "lost" and not host.drained
    return last if silent and ctx.liveness.by_host[last].surveyed < search.number else None


def _conclude(ctx: Context, search: SearchRound) -> bool:
    by_host = ctx.liveness.by_host
    if any(is_awaited(host, by_host[name], search) for name, host in ctx.state.hosts.items()):
        return False
    for name in ctx.liveness.silent:
        record_listed_domains(ctx, name, search.names)
    for name in search.names:
        definitions.choose_original(ctx, name)
    known = tuple(
        name
        for name in search.names
        if not (definitions.is_being_fetched(ctx, name) or _silent_last_host(ctx, name, search))
        if not (search.moved and queued_writes.may_still_land(ctx, name, search.number))
    )
    if known:
        ctx.record(facts.SearchEnded(resources=known))
    return len(known) == len(search.names)


def record_listed_domains(ctx: Context, host: str, names: dict[str, None] | None = None) -> None:
    """A silent host may hold what its hypervisor lists."""
    for domain in ctx.liveness.by_host[host].listed_domains:
        name = ctx.index.by_domain.get(domain)
        if name and (names is None or name in names) and name not in ctx.state.hosts[host].holds:
            ctx.record(facts.ResourceSeen(resource=name, host=host, state="running"))


def _chase(ctx: Context, stuck: list[SearchRound], late: list[SearchRound]) -> None:
    awaited: dict[str, list[str]] = {}  # By resource.
    for each in stuck:
        by_all = _awaited(ctx, each)
        for name in each.names:
            awaited[name] = by_all or list(filter(None, [_silent_last_host(ctx, name, each)]))
    hosts = sorted(
        {host for each in {id(each): each for each in awaited.values()}.values() for host in each}
    )
    silent = ctx.liveness.silent
    reachable = [name for name in hosts if name not in silent and ctx.state.hosts[name].alive]
    unanswered = [name for name in reachable if not ctx.state.hosts[name].machine.unseen]
    ask(ctx, unanswered)
    routine = not unanswered and len(late) == len(stuck)
    ctx.leader.locate.survey_again.start(POOL, ASK_AGAIN, background=routine)
    for each in late:
        for name in each.names if each.moved else ():
            if not awaited[name] and (obstacle := queued_writes.obstacle(ctx, name)):
                _note_pending(ctx, name, obstacle)
    waiting = [name for each in late for name in each.names if _say_why(ctx, name, awaited[name])]
    message = (
        f"{counted(len(waiting), 'resource')} cannot start until {listing(hosts)} can say what "
        "runs there. Start its agent or hypervisor, or use `reberth confirm-off` if it is off"
    )
    ctx.alert(Alert.AWAITING_HOSTS, "", message if waiting else None)


def _say_why(ctx: Context, name: str, hosts: list[str]) -> bool:
    obstacle = f"{listing(hosts)} cannot yet say whether it runs there"
    return bool(hosts) and _note_pending(ctx, name, obstacle)


def _note_pending(ctx: Context, name: str, obstacle: str) -> bool:
    resource = ctx.state.resources[name]
    if resource.holds or not (resource.should_run and resource.search):
        return False
    reason = f"{resource.search.why}, and {obstacle}"
    if resource.pending is None or resource.pending.message != reason:
        ctx.record(facts.ResourcePending(resource=name, code="awaiting-hosts", reason=reason))
    return True
