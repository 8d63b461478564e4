"""Asks the hosts whether they have a resource before it gets a new holder (safety rule 10)."""

from dataclasses import dataclass, field

from reberth.events import facts
from reberth.events.facts import Reach
from reberth.events.orders import Survey
from reberth.events.spec import Driver
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions, start_gate
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.projector.fold.pool import follows_move
from reberth.services.projector.state import Host

ASK_AGAIN = 2.0
PER_HOST = 0.0005  # The least time between surveys, so that a large pool shares each one.


@dataclass
class _Round:
    """Resources that wait for the same answers."""

    number: int
    reach: Reach
    driver: Driver
    moved: bool
    began: float
    names: dict[str, None] = field(default_factory=dict)
    close_gate: dict[str, list[str]] = field(default_factory=dict)  # Of those, by host.


@dataclass
class _Searches:
    number: int = 0  # Of the latest survey. An answer to one is an answer to all before it.
    unasked: dict[str, None] = field(default_factory=dict)
    reasons: dict[str, object] = field(default_factory=dict)
    round_of: dict[str, _Round] = field(default_factory=dict)
    rounds: list[_Round] = field(default_factory=list)


def note(ctx: Context, name: str) -> None:
    """A search needs a survey that began after the latest thing that befell the resource."""
    memo, resource = ctx.memo(_Searches), ctx.state.resources.get(name)
    reason = resource and resource.search and (resource.search, resource.cause)
    if memo.reasons.get(name) == reason:
        return
    if name in memo.round_of:
        del memo.round_of.pop(name).names[name]
    if reason:
        memo.reasons[name], memo.unasked[name] = reason, None
    else:
        del memo.reasons[name]
        memo.unasked.pop(name, None)


def answered(ctx: Context, signs: HostLiveness, nonce: str | None) -> None:
    token, _, number = (nonce or "").rpartition("/")
    if token == ctx.token and number.isdecimal():
        signs.surveyed = max(signs.surveyed, min(int(number), ctx.memo(_Searches).number))
        ctx.dirty = True


def under_way(ctx: Context) -> bool:
    """Whether more resources are about to need a place."""
    memo = ctx.memo(_Searches)
    young = ctx.now.monotonic - ASK_AGAIN
    return bool(memo.unasked) or any(each.began > young for each in memo.rounds)


def decide(ctx: Context) -> None:
    memo = ctx.memo(_Searches)
    if ctx.index.undecided.resources:
        return  # Some of those may need a later survey than the one they have.
    if memo.unasked and ctx.timers.every(("pool", "", "survey"), PER_HOST * len(ctx.state.hosts)):
        _begin(ctx, memo)
    stuck = [each for each in memo.rounds if each.names and not _conclude(ctx, each)]
    memo.rounds = stuck
    late = [each for each in stuck if ctx.now.monotonic - each.began >= ASK_AGAIN]
    if not late:
        ctx.alert("awaiting-hosts", "", None)
    if stuck and not ctx.timers.running(("pool", "", "survey-again")):
        _chase(ctx, stuck, late)


def _begin(ctx: Context, memo: _Searches) -> None:
    memo.number += 1
    rounds: dict[tuple[Reach, Driver, bool], _Round] = {}
    for name in memo.unasked:
        search = ctx.state.resources[name].search
        driver = ctx.state.spec.resources[name].driver
        key = (search.reach if search else "nearby"), driver, follows_move(search)
        if key not in rounds:
            rounds[key] = _Round(memo.number, *key, ctx.now.monotonic)
        rounds[key].names[name] = None
        for host in start_gate.where_to_close(ctx, name):
            rounds[key].close_gate.setdefault(host, []).append(name)
        memo.round_of[name] = rounds[key]
    memo.unasked.clear()
    memo.rounds += rounds.values()
    ask(ctx, list(ctx.state.hosts))
    ctx.timers.start(("pool", "", "survey-again"), ASK_AGAIN)


def next_number(ctx: Context) -> int:
    """Begin a survey for somebody else's purpose."""
    memo = ctx.memo(_Searches)
    memo.number += 1
    return memo.number


def ask(ctx: Context, hosts: list[str]) -> None:
    """Each survey carries every probe that is due, since its answer stands for earlier ones."""
    memo, specs = ctx.memo(_Searches), ctx.state.spec.resources
    thorough = [each for each in memo.rounds if each.reach == "everywhere"]
    probed = (name for each in thorough if each.driver == "ocf" for name in each.names)
    ocf = {name: specs[name] for name in probed if name in specs}
    nonce, interval = f"{ctx.token}/{memo.number}", ctx.state.spec.settings.heartbeat
    for name in hosts:
        host, signs = ctx.state.hosts[name], ctx.liveness.by_host[name]
        if host.alive and host.boot:
            # An agent may still have a resource that was removed and is now declared again.
            full = signs.revision is None or any(_owes_answer(signs, each) for each in thorough)
            probe = ocf if "ocf" in host.machine.drivers else {}
            closing = (
                n for each in memo.rounds for n in each.close_gate.get(name, ()) if n in each.names
            )
            survey = Survey(
                nonce=nonce,
                heartbeat=interval,
                full=full,
                probe=probe,
                close_gate=tuple(closing),
            )
            ctx.turn.notices.append((name, survey))


def is_awaited(host: Host, signs: HostLiveness, search: _Round) -> bool:
    if host.state == "fenced" or (host.state == "lost" and host.drained and not search.moved):
        return False
    if search.reach == "nearby" and (host.state != "up" or not host.boot):
        return False
    return _owes_answer(signs, search) or search.driver in host.machine.blind


def _owes_answer(signs: HostLiveness, search: _Round) -> bool:
    # A domain is not reported while the agent knows it by the name of a removed resource.
    hidden = signs.forget_pending and (search.reach, search.driver) == ("everywhere", "libvirt")
    return hidden or signs.surveyed < search.number


def _awaited(ctx: Context, search: _Round) -> list[str]:
    by_host = ctx.liveness.by_host
    return [
        name for name, host in ctx.state.hosts.items() if is_awaited(host, by_host[name], search)
    ]


def _silent_last_host(ctx: Context, name: str, search: _Round) -> str | None:
    """Its start gate is open to the guest, so somebody could be starting it there."""
    resource = ctx.state.resources[name]
    last = resource.definition.host if resource.definition and not resource.orphaned else ""
    host = ctx.state.hosts.get(last)
    silent = host and host.state == "lost" and not host.drained
    return last if silent and ctx.liveness.by_host[last].surveyed < search.number else None


def _conclude(ctx: Context, search: _Round) -> bool:
    if _awaited(ctx, search):
        return False
    for name in ctx.liveness.silent:
        record_libvirt_sightings(ctx, name, search.names)
    for name in search.names:
        definitions.choose_original(ctx, name)
    known = tuple(
        name
        for name in search.names
        if not (definitions.is_being_fetched(ctx, name) or _silent_last_host(ctx, name, search))
    )
    if known:
        ctx.record(facts.SearchEnded(resources=known))
    return len(known) == len(search.names)


def record_libvirt_sightings(ctx: Context, host: str, names: dict[str, None] | None = None) -> None:
    """A silent host may hold what its libvirt lists."""
    for domain in ctx.liveness.by_host[host].libvirt_domains:
        name = ctx.index.by_domain.get(domain)
        if name and (names is None or name in names) and name not in ctx.state.hosts[host].holds:
            ctx.record(facts.ResourceSeen(resource=name, host=host, state="running"))


def _chase(ctx: Context, stuck: list[_Round], late: list[_Round]) -> None:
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
    unanswered = [name for name in reachable if not ctx.state.hosts[name].machine.blind]
    ask(ctx, unanswered)
    routine = not unanswered and len(late) == len(stuck)
    ctx.timers.start(("pool", "", "survey-again"), ASK_AGAIN, background=routine)
    waiting = [name for each in late for name in each.names if _say_why(ctx, name, awaited[name])]
    message = (
        f"{counted(len(waiting), 'resource')} cannot start until {listing(hosts)} can say what "
        "runs there. Start the agent or libvirtd, or use `reberth confirm-off` if the host is off"
    )
    ctx.alert("awaiting-hosts", "", message if waiting else None)


def _say_why(ctx: Context, name: str, hosts: list[str]) -> bool:
    resource = ctx.state.resources[name]
    if resource.holds or not (resource.should_run and resource.search and hosts):
        return False
    reason = f"{resource.search.why}, and {listing(hosts)} cannot yet say whether it runs there"
    if resource.pending is None or resource.pending.message != reason:
        ctx.record(facts.ResourcePending(resource=name, code="awaiting-hosts", reason=reason))
    return True
