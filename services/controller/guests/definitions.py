"""Keeps one definition per guest: on its holder, copied to the pool, and on no other host."""

from collections.abc import Container

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.definitions import Definition, Summary
from reberth.events.orders import Define, Describe, EnableAutostart, Undefine
from reberth.events.reports import Described
from reberth.events.spec import PoolSpec, ResourceSpec
from reberth.events.stored_xml import StoredXml, pack
from reberth.events.support.text import listing
from reberth.services.controller.background import pause_for
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.guests import learning
from reberth.services.controller.guests.learning import Copy, News
from reberth.services.controller.health import disk_needs
from reberth.services.controller.resources import failures
from reberth.services.domains.description import describe
from reberth.services.domains.identity import Identity, digest_of
from reberth.services.poolfile.diff import diff
from reberth.services.projector.definitions import (
    current_spec,
    defined_on,
    for_agent,
    stored_spec,
    with_xml,
)
from reberth.services.projector.state import Host, Migration, Resource, State

SEND_AGAIN = 1.0
AFTER_REJECTION = 10.0


def take_all(ctx: Context, host: str, summaries: dict[str, Summary], routine: bool) -> None:
    """A `routine` inventory is from a host that is as it was, so only its changes are news."""
    known = ctx.leader.definitions.by_host[host]
    ctx.leader.definitions.changed_hosts[host] = None
    for uuid in {**known, **summaries}:
        if not routine or known.get(uuid) != summaries.get(uuid):
            take(ctx, host, uuid, summaries.get(uuid))


def take(ctx: Context, host: str, uuid: str, summary: Summary | None) -> None:
    reported = ctx.leader.definitions
    old, place = reported.by_host[host].pop(uuid, None), (host, uuid)
    if summary:
        reported.by_host[host][uuid] = summary
    if old != summary:
        reported.changed_hosts[host], ctx.dirty = None, True
        if ctx.state.hosts[host].owed_autostart:
            ctx.reconsider(host)
    for key in (uuid, old.name) if old else ():
        reported.places[key] = tuple(at for at in reported.places[key] if at != place)
    for key in (uuid, summary.name) if summary else ():
        reported.places[key] = (*reported.places.get(key, ()), place)
    for each in filter(None, (old, summary)):
        if name := ctx.index.guest(each.name, Identity(uuid, each.disk)):
            reported.unreviewed[name] = None


def take_changed_hosts(ctx: Context) -> dict[str, None]:
    reported = ctx.leader.definitions
    hosts, reported.changed_hosts = reported.changed_hosts, {}
    return hosts


def strangers(ctx: Context, host: str) -> list[Copy]:
    """The host's domains that belong to no resource."""
    index = ctx.index
    return [
        Copy(host, uuid, summary)
        for uuid, summary in ctx.leader.definitions.by_host[host].items()
        if not summary.departed and not index.guest(summary.name, Identity(uuid, summary.disk))
    ]


def described(ctx: Context, host: str, report: Described) -> None:
    take(ctx, host, report.uuid, report.summary)
    name = ctx.index.guest(report.summary.name, Identity(report.uuid, report.summary.disk))
    if (
        name
        and (copy := _original(ctx, name, copies(ctx, name))) == (host, report.uuid, report.summary)
        and copy
    ):
        _learn(ctx, name, copy, report.definition)


def note(ctx: Context, name: str) -> None:
    reported = ctx.leader.definitions
    if reported.places or ctx.state.alerts:
        reported.unreviewed[name] = None


def review_host(ctx: Context, name: str, host: Host) -> None:
    reported = ctx.leader.definitions
    if name in reported.unasked and host.state == "up" and name not in ctx.liveness.silent:
        reported.unreviewed |= reported.unasked.pop(name)
    _restore_autostart(ctx, name, host)


def decide(ctx: Context, put_off: Container[str]) -> None:
    """Hosts are sent nothing for what is `put_off`. It is reviewed again in its turn."""
    reported = ctx.leader.definitions
    names, reported.unreviewed = reported.unreviewed, {}
    for name in names:
        found, position = copies(ctx, name), ctx.state.position
        if name in ctx.state.resources:
            _review(ctx, name, ctx.state.resources[name], found, name in put_off)
        _alert(ctx, name, found if position == ctx.state.position else copies(ctx, name))


def copies(ctx: Context, name: str) -> list[Copy]:
    """The guest's domains on the hosts that are not proven off."""
    reported, hosts, index = ctx.leader.definitions, ctx.state.hosts, ctx.index
    if name not in index.identities:
        return []
    domain, own_uuid = index.identities[name]
    found = []
    for host, uuid in dict.fromkeys(
        reported.places.get(domain, ()) + reported.places.get(own_uuid, ())
    ):
        if host in hosts and hosts[host].alive:
            summary = reported.by_host[host][uuid]
            if index.guest(summary.name, Identity(uuid, summary.disk)) == name:
                found.append(Copy(host, uuid, summary))
    return found


def never_arrived(ctx: Context, name: str, migration: Migration) -> bool:
    """The destination lists no domain of the guest's, or the source has kept its own."""
    state, to, found = ctx.state, migration.to, copies(ctx, name)
    if state.resources[name].definition is None or any(each.host == to for each in found):
        return False
    blind = state.spec.resources[name].driver in state.hosts[to].machine.unseen
    if ctx.liveness.by_host[to].revision is not None and not blind:
        return True
    at_source = (each.summary for each in found if each.host == migration.source)
    return not migration.sent and any(not (each.departed or each.active) for each in at_source)


def follow_unseen_arrival(ctx: Context, name: str) -> None:
    """Before its migration ends, after which nothing shows that the guest ran there."""
    copy = _unseen_arrival(ctx.state.resources[name], copies(ctx, name))
    if copy and not _news(ctx, name, copy).to_fetch:
        _learn(ctx, name, copy, Definition())


def is_being_fetched(ctx: Context, name: str) -> bool:
    """Whether a host that can answer has a change that the pool lacks. A start waits for it."""
    copy = _original(ctx, name, copies(ctx, name))
    return bool(copy and _answers(ctx, name, copy.host) and _news(ctx, name, copy).to_fetch)


def choose_original(ctx: Context, name: str) -> None:
    """For a guest that has never run in the pool, once every host has said what it has."""
    resource, reported = ctx.state.resources[name], ctx.leader.definitions
    if resource.last_host or resource.holds or name in reported.first_found_on:
        return
    hosts = [each.host for each in copies(ctx, name) if not each.summary.departed]
    named = ctx.state.spec.resources[name].host
    if named in hosts or len(hosts) == 1:
        reported.first_found_on[name] = named if named and named in hosts else hosts[0]
        reported.unreviewed[name], ctx.dirty = None, True


def take_as_original(ctx: Context, name: str, copy: Copy) -> None:
    """The guest was just declared from this domain. Its snapshots and live disks follow."""
    summary = copy.summary
    event = facts.DefinitionLearned(
        resource=name,
        host=copy.host,
        domain=summary.name,
        uuid=copy.uuid,
        size=(summary.memory, summary.cpus),
        persistent=bool(summary.xml),
        autostart=summary.autostart,
    )
    ctx.record(event)


def _original(ctx: Context, name: str, found: list[Copy]) -> Copy | None:
    """The domain whose definition is the guest's."""
    resource = ctx.state.resources[name]
    if not found or resource.duplicated:
        return None
    host, seen_on = defined_on(resource), resource.seen_on
    if seen_on and not resource.migration:
        host = seen_on[0]
    elif arrival := _unseen_arrival(resource, found):
        return arrival
    elif resource.last_host is None:
        host = ctx.leader.definitions.first_found_on.get(name)
    elif host is None and not resource.holds:  # It ended before the pool had learned from there.
        host, found = resource.last_host, [each for each in found if _is_current(ctx, name, each)]
    there = [each for each in found if each.host == host]
    # What a guest left behind speaks for it only on the host that the pool last learned from.
    known = resource.definition and resource.definition.host == host
    there = [each for each in there if each.summary.active or known or not seen_on]
    return max(there, key=lambda each: each.summary.active, default=None)


def _unseen_arrival(resource: Resource, found: list[Copy]) -> Copy | None:
    """The definition that a migration brought to a host, where the guest ended unseen."""
    migration = resource.migration
    if not (migration and migration.inspected):
        return None
    # A destination without its storage holds it as failed, though it has ended.
    if any(h != migration.to or resource.holds[h].state != "failed" for h in resource.seen_on):
        return None
    left = (each.summary.departed for each in found if each.host == migration.source)
    if not (migration.sent or any(left)):
        return None
    there = (each for each in found if each.host == migration.to and not each.summary.departed)
    return next((each for each in there if each.summary.xml and not each.summary.active), None)


def _is_current(ctx: Context, name: str, copy: Copy) -> bool:
    """It was taken over from the pool's present XML, or from a later one that the log has lost."""
    resource, summary = ctx.state.resources[name], copy.summary
    if summary.departed or not summary.basis:
        return False
    # An `apply` that has yet to reach any host replaces this XML. Only an edit overrules it.
    replaced = resource.definition.replaces if resource.definition else ""
    if summary.basis in (digest_of(stored_spec(ctx.state, name)), replaced):
        return True
    return resource.last_run is not None and not (replaced and summary.untouched)


def _answers(ctx: Context, name: str, host: str) -> bool:
    return orders.can_take_orders(ctx, name, host) and host not in ctx.liveness.silent


def _news(ctx: Context, name: str, copy: Copy) -> News:
    resource = ctx.state.resources[name]
    return learning.news_in(copy, resource, stored_spec(ctx.state, name), _may_touch(ctx, resource))


def _may_touch(ctx: Context, resource: Resource) -> bool:
    return ctx.state.armed and resource.wanted != "ignored"


def _review(ctx: Context, name: str, resource: Resource, found: list[Copy], put_off: bool) -> None:
    if not resource.search:
        choose_original(ctx, name)
    original = _original(ctx, name, found)
    if original:
        disk_needs.learn(ctx, name, original)
    if original and (news := _news(ctx, name, original)).to_fetch:
        if _is_due(ctx, name, original, "describe"):
            ctx.turn.notices.append((original.host, Describe(uuid=original.uuid)))
        return
    if original and news.details:
        _learn(ctx, name, original, Definition())
    if resource.halted and resource.halted.unsafe:
        _retry_blocked(ctx, name, resource, original)
    elif resource.seen_on:
        ctx.leader.definitions.blocked_on.pop(name, None)
    if not original or original.summary.departed or resource.migration:
        return
    if _may_touch(ctx, resource) and not (ctx.state.doubt or put_off):
        _define(ctx, name, original, news)
        for copy in copies(ctx, name) if original.summary.xml else ():
            if copy.host != original.host:
                _undefine(ctx, name, copy)


def _learn(ctx: Context, name: str, copy: Copy, body: Definition) -> None:
    state, news = ctx.state, _news(ctx, name, copy)
    resource, applied = state.resources[name], state.spec.resources[name]
    if not (news.to_fetch or news.details):
        return
    event = learning.learned(name, copy, body, news, resource, current_spec(state, name))
    declared = room = applied.memory, applied.cpus
    if event.size and event.size != declared:
        was = resource.definition.size if resource.definition else _size_in(state, applied)
        room = learning.room_for(declared, was, event.size)
    ctx.leader.definitions.first_found_on.pop(name, None)
    with ctx.because(None, f"agent:{copy.host}"):
        if isinstance(xml := event.xml, StoredXml) and xml.digest not in state.definitions:
            ctx.record(
                facts.DefinitionStored(resource=name, digest=xml.digest, packed=pack(body.xml))
            )
        position = ctx.record(event)
        if room != declared:
            resized = replace(applied, memory=room[0], cpus=room[1])
            change = diff(PoolSpec(resources={name: applied}), PoolSpec(resources={name: resized}))
            lines = tuple(map(str, change))
            ctx.record(facts.PoolChanged(resources={name: resized}, changes=lines), position)


def _size_in(state: State, spec: ResourceSpec) -> tuple[int, int]:
    xml = with_xml(state.definitions, spec).xml
    return describe(xml)[2:] if xml else (0, 0)


def _define(ctx: Context, name: str, copy: Copy, news: News) -> None:
    state, summary = ctx.state, copy.summary
    stored = state.resources[name].definition
    settled = summary.xml and summary.basis and not (news.replaces or summary.problem)
    if settled:
        ctx.leader.definitions.asked.cancel((name, "define", copy.host, copy.uuid))
    if settled or stored is None or not _is_due(ctx, name, copy, "define"):
        return
    if news.replaces or not summary.xml:
        _log(ctx, name, copy, "replace" if summary.xml else "make-persistent")
    spec, packed_xml = for_agent(state, name, copy.host)
    chore = Define(
        resource=name,
        uuid=copy.uuid,
        boot=state.hosts[copy.host].boot,
        generation=state.generation,
        xml=spec.xml,
        packed_xml=packed_xml,
        confirmed=stored.confirmed,
        replaces=news.replaces,
        snapshots=stored.snapshots,
        guest_state=state.spec.settings.guest_state,
    )
    ctx.turn.notices.append((copy.host, chore))


def _undefine(ctx: Context, name: str, copy: Copy) -> None:
    state, summary = ctx.state, copy.summary
    if summary.active or copy.host in state.resources[name].holds:
        return
    if _is_due(ctx, name, copy, "undefine"):
        if not summary.departed:
            _log(ctx, name, copy, "undefine")
        stamp = {"boot": state.hosts[copy.host].boot, "generation": state.generation}
        chore = Undefine(resource=name, uuid=copy.uuid, digest=summary.xml, **stamp)
        ctx.turn.notices.append((copy.host, chore))


def _is_due(ctx: Context, name: str, copy: Copy, what: str) -> bool:
    """Asked again until a report shows that it is done. A host that cannot answer is no hurry."""
    answers = _answers(ctx, name, copy.host)
    if what == "describe":  # The agent has that in memory, so it needs no disk and no driver.
        host = ctx.state.hosts[copy.host]
        answers = host.state == "up" and not (host.agent_left or copy.host in ctx.liveness.silent)
    if not answers:
        ctx.leader.definitions.unasked[copy.host][name] = None
    stuck = not answers or (bool(copy.summary.problem) and what != "describe")
    usual = pause_for(ctx) if what == "define" else SEND_AGAIN  # It carries the whole XML.
    wait, token = max(usual, AFTER_REJECTION if stuck else 0), (copy.summary, answers)
    subject = name, what, copy.host, copy.uuid
    return ctx.leader.definitions.asked.every(subject, wait, token, background=stuck) and answers


def _log(ctx: Context, name: str, copy: Copy, action: facts.DefinitionAction) -> None:
    logged = ctx.leader.definitions.logged
    about = action, copy.summary.xml, ctx.state.resources[name].cause
    if logged.get((name, copy.host)) != about:
        logged[name, copy.host] = about
        ctx.record(facts.DefinitionOrdered(resource=name, host=copy.host, action=action))


def _retry_blocked(ctx: Context, name: str, resource: Resource, original: Copy | None) -> None:
    """Once for each new definition, and for each boot of the host that has the guest's own."""
    stored, tried = resource.definition, ctx.leader.definitions.blocked_on
    boot = original and _answers(ctx, name, original.host) and ctx.state.hosts[original.host].boot
    now = digest_of(stored_spec(ctx.state, name)), stored and stored.live_disks, boot or 0
    before, tried[name] = tried.get(name), now
    if before != now and (boot or before) and resource.halted:
        failures.clear(ctx, resource.halted, "its definition may be known better now")


def _alert(ctx: Context, name: str, found: list[Copy]) -> None:
    resource = ctx.state.resources.get(name)
    problems = [f"on {each.host}: {each.summary.problem}" for each in found if each.summary.problem]
    ctx.alert(Alert.RESOURCE_DEFINITION, name, f"{name}, {listing(problems)}" if problems else None)
    overruled = resource and resource.definition and resource.definition.overruled
    message = (
        f"{name} was changed on its host before the XML of the last `apply` got there, and that "
        "change stands. Apply the file again to see the difference"
    )
    ctx.alert(Alert.RESOURCE_OVERRULED, name, message if overruled else None)


def _restore_autostart(ctx: Context, name: str, host: Host) -> None:
    """A guest that leaves the pool gets back the autostart that it came with."""
    if not host.owed_autostart or host.state != "up" or not ctx.state.armed:
        return
    summaries = ctx.leader.definitions.by_host[name]
    current = ctx.liveness.by_host[name].revision is not None and not host.machine.blind
    for uuid, domain in list(host.owed_autostart.items()) if current else ():
        summary = summaries.get(uuid)
        if summary is None or summary.autostart or uuid in ctx.index.by_uuid:
            done = bool(summary and summary.autostart)
            ctx.record(facts.AutostartRestored(host=name, uuid=uuid, domain=domain, done=done))
        elif ctx.leader.definitions.autostart_asked.every(
            (name, uuid), AFTER_REJECTION, background=True
        ):
            ctx.turn.notices.append((name, EnableAutostart(boot=host.boot, uuid=uuid)))
