"""The `expect` steps. Each returns what it found instead, or None when it is met."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reberth.events.commands import Outcome
from reberth.events.spec import Op
from reberth.events.support.text import counted, listing
from reberth.events.views import Status
from reberth.services.domains.identity import uuid_in
from reberth.services.projector.definitions import with_xml
from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.world.definitions import Domain, identified
from reberth.services.simulator.world.recorder import Action
from reberth.services.simulator.world.simulation import World

EXPECTATIONS = Grammar()
expect = EXPECTATIONS.form


class Scene(NamedTuple):
    world: World
    status: Status
    outcome: Outcome | None  # Of the latest command.
    lately: Sequence[Action]  # Since the latest step that was no expectation began.
    in_all: Sequence[Action]  # Since the boot.


@expect("expect refused CODE")
def refused(scene: Scene, code: str) -> str | None:
    refusal = scene.outcome and scene.outcome.refused
    return None if refusal and refusal.code == code else _answer(scene)


@expect("expect accepted")
def accepted(scene: Scene) -> str | None:
    return None if scene.outcome and not scene.outcome.refused else _answer(scene)


@expect("expect answer says TEXT")
def answer_says(scene: Scene, text: str) -> str | None:
    return None if text in _answer(scene) else _answer(scene)


@expect("expect answer names WORD...")
def answer_names(scene: Scene, words: list[str]) -> str | None:
    outcome = scene.outcome or Outcome()
    said = outcome.refused.message if outcome.refused else outcome.message
    return None if _names(said, words) else _answer(scene)


@expect("expect warning names WORD...")
def warning_names(scene: Scene, words: list[str]) -> str | None:
    warnings = scene.outcome.warnings if scene.outcome else ()
    return None if any(_names(each, words) for each in warnings) else _answer(scene)


def _names(text: str, words: Sequence[str]) -> bool:
    """Whole words in any order, so that `db` is not found in `db-apart` or `db2`."""
    return all(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) for word in words)


@expect("expect N changes")
@expect("expect N change")
def changes(scene: Scene, n: int) -> str | None:
    if scene.outcome is None or scene.outcome.refused:
        return _answer(scene)
    found = len(scene.outcome.changes)
    return None if found == n else f"the answer lists {counted(found, 'change')}"


@expect("expect RESOURCE unplaced for CODE")
def unplaced(scene: Scene, resource: str, code: str) -> str | None:
    proposal = scene.outcome.proposal if scene.outcome else None
    found = [(each.resource, each.code) for each in (proposal.unplaced if proposal else ())]
    left = listing(f"{name} for {why}" for name, why in found) or "nothing"
    return None if (resource, code) in found else f"the answer leaves {left} unplaced"


def _answer(scene: Scene) -> str:
    if scene.outcome is None:
        return "no command has been answered"
    if refusal := scene.outcome.refused:
        return f"the command was refused with {refusal.code}: {refusal.message}"
    said = filter(None, (scene.outcome.message, *scene.outcome.warnings))
    return f"the command was accepted: {'; '.join(said)}"


@expect("expect alert CODE [says TEXT]")
def alert(scene: Scene, code: str, text: str = "") -> str | None:
    raised = any(each.code == code and text in each.message for each in scene.status.alerts)
    return None if raised else _alerts(scene)


@expect("expect alert CODE [about SUBJECT] [names WORD...]")
def alert_about(
    scene: Scene, code: str, subject: str | None = None, words: Sequence[str] = ()
) -> str | None:
    raised = any(
        each.code == code and subject in (None, each.subject) and _names(each.message, words)
        for each in scene.status.alerts
    )
    return None if raised else _alerts(scene)


@expect("expect no alert [CODE]")
def no_alert(scene: Scene, code: str | None = None) -> str | None:
    return _alerts(scene) if any(code in (None, a.code) for a in scene.status.alerts) else None


def _alerts(scene: Scene) -> str:
    alerts = "; ".join(f"{each.code} ({each.message})" for each in scene.status.alerts)
    return f"the alerts are {alerts}" if alerts else "there is no alert"


@expect("expect N ACTIONS [of RESOURCE] [on HOST] in all")
def actions_in_all(scene: Scene, n: int, actions: str, **where: str) -> str | None:
    return actions_lately(scene._replace(lately=scene.in_all), n, actions, **where)


@expect("expect N ACTIONS [of RESOURCE] [on HOST]")
def actions_lately(
    scene: Scene, n: int, actions: str, resource: str | None = None, host: str | None = None
) -> str | None:
    noun = actions.removesuffix("s")
    found = sum(
        noun.replace("migration", "migrate") in ("action", each.op)
        and resource in (None, each.resource)
        and host in (None, each.host)
        for each in scene.lately
    )
    return None if found == n else f"the count is {counted(found, noun)}"


@expect("expect N [OP] failures of RESOURCE [on HOST]")
@expect("expect N [OP] failure of RESOURCE [on HOST]")
def failures(
    scene: Scene, n: int, resource: str, op: Op | None = None, host: str | None = None
) -> str | None:
    view = scene.status.resources.get(resource)
    counts = [
        (number, f"{counted(number, f'{failed} failure')} on {where}")
        for where, ops in (view.failures.items() if view else ())
        for failed, number in ops.items()
        if host in (None, where) and op in (None, failed)
    ]
    if sum(number for number, _ in counts) == n:
        return None
    return f"it has {listing(text for _, text in counts) or 'no such failure'}"


@expect("expect OP failure N of RESOURCE on HOST led to RUNG")
def rung(scene: Scene, op: Op, n: int, resource: str, host: str, rung: str) -> str | None:
    known = scene.world.recorder.state.resources.get(resource)
    latest = known.failures.get(host, {}).get(op) if known else None
    if latest is None:
        return "it has no such failure"
    met = (latest.count, latest.action) == (n, rung)
    return None if met else f"the latest is failure {latest.count}, which led to {latest.action}"


@expect("expect N TYPE events")
@expect("expect N TYPE event")
def events(scene: Scene, n: int, type: str) -> str | None:
    logged = (line.what for line in scene.world.recorder.lines if not isinstance(line.what, str))
    found = sum(event.__struct_config__.tag == type for event in logged)
    return None if found == n else f"the log has {found}"


@expect("expect tolerance N")
def tolerance(scene: Scene, n: int) -> str | None:
    found = scene.status.vitals.tolerance if scene.status.vitals else None
    if found is None:
        return "the tolerance is not known"
    return None if found.at_least == n else f"the tolerance is {found.at_least}"


@expect("expect N moves advised")
def advised(scene: Scene, n: int) -> str | None:
    found = len(scene.status.vitals.advice) if scene.status.vitals else 0
    return None if found == n else f"{counted(found, 'move')} advised"


@expect("expect lease NAME LEASE_STATE [on HOST...]")
def lease(scene: Scene, name: str, lease_state: str, hosts: list[str] | None = None) -> str | None:
    view = scene.status.leases.get(name)
    if view is None:
        return f"there is no lease {name}"
    met = view.state == lease_state and sorted(hosts or view.hosts) == sorted(view.hosts)
    return None if met else f"it is {view.state} on {listing(view.hosts) or 'no host'}"


@expect("expect RESOURCE defined on HOST...")
def defined(scene: Scene, resource: str, hosts: list[str]) -> str | None:
    found = [name for name, domain in _domains(scene, resource).items() if domain.persistent]
    return (
        None
        if sorted(found) == sorted(hosts)
        else f"it is defined on {listing(found) or 'no host'}"
    )


@expect("expect RESOURCE runs with TEXT")
def runs_with(scene: Scene, resource: str, text: str) -> str | None:
    live = "".join(domain.live for domain in _domains(scene, resource).values())
    return None if text in live else f"its live XML is: {live or 'none'}"


@expect("expect RESOURCE runs without TEXT")
def runs_without(scene: Scene, resource: str, text: str) -> str | None:
    live = "".join(domain.live for domain in _domains(scene, resource).values())
    return None if live and text not in live else f"its live XML is: {live or 'none'}"


@expect("expect RESOURCE has N snapshots")
def snapshots(scene: Scene, resource: str, n: int) -> str | None:
    found = sum(len(domain.snapshots) for domain in _domains(scene, resource).values())
    return None if found == n else f"it has {found}"


def _domains(scene: Scene, resource: str) -> dict[str, Domain]:
    """On the hosts that have power."""
    site = scene.world.site
    state = scene.world.recorder.state
    spec = state.spec.resources.get(resource)
    uuid = uuid_in(identified(with_xml(state.definitions, spec))) if spec else ""
    return {
        name: host.domains[uuid]
        for name, host in site.hosts.items()
        if host.powered and uuid in host.domains
    }


@expect("expect NAME says TEXT")
def reason(scene: Scene, name: str, text: str) -> str | None:
    view = scene.status.resources.get(name) or scene.status.hosts.get(name)
    if view is None:
        return f"there is no resource or host {name}"
    return None if text in (view.reason or "") else f"its reason is: {view.reason or 'none'}"


@expect("expect NAME names WORD...")
def reason_names(scene: Scene, name: str, words: list[str]) -> str | None:
    view = scene.status.resources.get(name) or scene.status.hosts.get(name)
    if view is None:
        return f"there is no resource or host {name}"
    return None if _names(view.reason or "", words) else f"its reason is: {view.reason or 'none'}"


@expect("expect NAME withheld")
def withheld(scene: Scene, name: str) -> str | None:
    state = scene.world.recorder.state
    known = state.resources.get(name) or state.hosts.get(name)
    if known is None:
        return f"there is no resource or host {name}"
    return None if known.withheld else "no action is withheld"


@expect("expect RESOURCE pending for CODE")
def pending_for(scene: Scene, resource: str, code: str) -> str | None:
    if found := shown(scene, resource, "pending"):
        return found
    why = scene.world.recorder.state.resources[resource].pending
    return None if why and why.code == code else f"its code is {why.code if why else 'none'}"


@expect("expect RESOURCE stopped unasked")
def stopped_unasked(scene: Scene, resource: str) -> str | None:
    if found := really(scene, resource, "stopped") or shown(scene, resource, "stopped"):
        return found
    known = scene.world.recorder.state.resources[resource]
    if known.wanted != "stopped":
        return f"it is meant to be {known.wanted}"
    return f"{known.wanted_by} asked for it" if known.wanted_by else None


@expect("expect HOST in SERVICE")
def service(scene: Scene, host: str, service: str) -> str | None:
    view = scene.status.hosts.get(host)
    return None if view and view.service == service else f"it is {view.service if view else 'gone'}"


@expect("expect RESOURCE running elsewhere than HOST")
def elsewhere(scene: Scene, resource: str, host: str) -> str | None:
    there = scene.world.site.hosts[host].runs(resource)
    return _whereabouts(scene, resource) if there else really(scene, resource, "running")


@expect("expect RESOURCE is STATE [on HOST]")
def shown(scene: Scene, resource: str, state: str, host: str | None = None) -> str | None:
    view = scene.status.resources.get(resource)
    met = view and view.state == state and host in (None, view.host)
    return None if met else _whereabouts(scene, resource)


@expect("expect RESOURCE STATE [on HOST]")
def really(scene: Scene, resource: str, state: str, host: str | None = None) -> str | None:
    """`running` and `stopped` are put to the hosts themselves, and status must name the same."""
    if state not in ("running", "stopped"):
        return shown(scene, resource, state, host)
    view = scene.status.resources.get(resource)
    hosts = [each.name for each in scene.world.site.running(resource)]
    holder = view.host if view else None
    if state == "running":
        met = hosts == [holder] and host in (None, holder)
    else:
        met = not hosts and (holder is None or (view is not None and view.state == "stopped"))
    return None if met else _whereabouts(scene, resource)


def _whereabouts(scene: Scene, resource: str) -> str:
    hosts = listing(each.name for each in scene.world.site.running(resource))
    truth = f"it runs on {hosts}" if hosts else "it runs nowhere"
    view = scene.status.resources.get(resource)
    if view is None:
        return f"{truth}, and is not in the pool"
    place, why = f" on {view.host}" if view.host else "", f" ({view.reason})" if view.reason else ""
    return f"{truth}, and status says {view.state}{place}{why}"


@expect("expect HOST HOST_STATE")
def host_is(scene: Scene, host: str, host_state: str) -> str | None:
    view = scene.status.hosts.get(host)
    if view is None:
        return "it is not in the pool"
    why = f" ({view.reason})" if view.reason else ""
    return None if view.state == host_state else f"it is {view.state}{why}"
