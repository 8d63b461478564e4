"""Simulate the libvirt, OCF and process drivers of one host."""

from collections.abc import Callable

from msgspec.structs import replace

from reberth.events.orders import (
    CutShort,
    Define,
    DisableAutostart,
    EnableAutostart,
    Inspection,
    Undefine,
)
from reberth.events.reports import Domain, MigrationFault
from reberth.events.spec import Op
from reberth.services.agent.launching import choose_boot
from reberth.services.agent.managed_resource import domain_of
from reberth.services.agent.tasks import (
    RUNNING,
    STOPPED,
    Chore,
    DriverListing,
    Finding,
    InspectionResult,
    Look,
    ProcessListing,
    Work,
    unreachable,
)
from reberth.services.domains.disks import with_disks
from reberth.services.domains.identity import uuid_in
from reberth.services.domains.passwords import hidden
from reberth.services.simulator.world import health
from reberth.services.simulator.world.clock import Activity
from reberth.services.simulator.world.definitions import identified
from reberth.services.simulator.world.hosts import Guest, Host
from reberth.services.simulator.world.migration import CALLED_OFF, Migration
from reberth.services.simulator.world.recorder import Action

Reply = Callable[[Finding], None]

_DOWN = "libvirt does not answer"
_TIMED_OUT = "it timed out"
_FAULTS: dict[str, MigrationFault] = {_TIMED_OUT: "not-converging", CALLED_OFF: "called-off"}
_INCOMING = Finding("incoming")
_PAUSED = Finding("running", paused=True)
_NO_SECRET = Finding("unknown", "unreachable", "its secret cannot be read", no_secret=True)
_UNWELL = Finding("failed", message="simulated monitor failure")


def look(host: Host, task: Look, domains: dict[str, str]) -> DriverListing:
    """`domains` has the resource of each domain name that the agent has worked on."""
    if task.driver != "libvirt":
        return DriverListing()
    if not host.libvirt_up:
        return DriverListing(blind=_DOWN)
    active = active_domains(host)
    gone = {name: host.ended.get(domains.get(name, name)) for name in task.expected}
    causes = {name: cause for name, cause in gone.items() if cause and name not in active}
    findings = {name: Finding("stopped", cause=causes[name]) for name in causes}
    findings |= {
        domain_name(host, guest): _PAUSED for guest in host.guests.values() if guest.paused
    }
    hazards = {each.name: ("autostart",) for each in host.domains.values() if each.autostart}
    no_gate = "it was opened" if host.gate_open else ""
    return DriverListing(
        None, active, findings, dict(hazards), health.readings(host, task), no_gate
    )


def answer(host: Host, question: Inspection) -> InspectionResult:
    if not host.libvirt_up:
        return InspectionResult(error=_DOWN)
    described = [
        each
        for each in host.domains.values()
        if question.describe and (each.live or question.shut_off)
        if question.only is None or each.name in question.only
    ]
    return InspectionResult(
        domains={each.name: hidden(each.persistent or each.live) for each in described},
        shut_off=tuple(each.name for each in described if not each.live),
        lacks={
            key: tuple(f"{need.kind} {name}" for name in need.names if name in host.hidden)
            for key, need in question.needs.items()
        },
    )


def list_processes(host: Host) -> ProcessListing:
    if host.gate_open:
        return ProcessListing()
    return ProcessListing({each.uuid or name: name for name, each in active_domains(host).items()})


def domain_name(host: Host, guest: Guest) -> str:
    domain = host.domains.get(guest.uuid)
    return domain.name if domain else domain_of(guest.name, guest.spec)


def active_domains(host: Host) -> dict[str, Domain]:
    return {
        domain_name(host, guest): Domain(
            guest.spec.memory, guest.spec.cpus, guest.incoming, guest.uuid
        )
        for guest in host.guests.values()
        if guest.spec.driver == "libvirt"
    }


def carry_out(host: Host, task: Chore) -> None:
    if not host.libvirt_up:
        return
    match task:
        case Define() if not host.jobs.get(task.resource):
            host.domains.adopt(task)
        case Undefine() if not host.jobs.get(task.resource):
            host.domains.discard(task)
        case DisableAutostart():
            for domain in host.domains.values():
                domain.autostart &= domain.name not in task.domains
        case EnableAutostart() if task.uuid in host.domains:
            host.domains[task.uuid].autostart = True
        case CutShort() if (guest := host.guests.get(task.resource)) and guest.cut_short:
            guest.cut_short()


def inspect(host: Host, work: Work) -> Finding:
    """How the resource is now. Only a monitor can be told to fail."""
    if not host.libvirt_up and work.spec.driver == "libvirt":
        return unreachable(_DOWN)
    if work.ran and work.resource in host.unreadable_secrets:
        return _NO_SECRET
    site, guest = host.site, host.guests.get(work.resource) or _renamed(host, work)
    if guest is None:
        cause = host.ended.get(work.resource)
        return Finding("stopped", cause=cause) if cause else STOPPED
    if guest.incoming:
        return _INCOMING
    if guest.paused:
        return _PAUSED
    if site.troubles and work.op == "monitor" and site.fails(work.resource, "monitor", host.name):
        site.recorder.saw(f"a monitor of {work.resource} fails on {host.name}")
        return replace(_UNWELL, unhealthy=bool(work.spec.health))
    return health.monitor(host, guest, work) if work.op == "monitor" else RUNNING


def _renamed(host: Host, work: Work) -> Guest | None:
    """libvirt knows a guest by its domain, whatever the pool now calls the resource."""
    wanted = domain_of(work.resource, work.spec) if work.spec.driver == "libvirt" else None
    for name, guest in host.guests.items():
        if guest.spec.driver == "libvirt" and domain_name(host, guest) == wanted:
            if work.resource in host.site.recorder.state.resources:
                guest.name, guest.spec = work.resource, work.spec
                host.guests[work.resource] = host.guests.pop(name)
            return guest
    return None


def start(host: Host, work: Work, reply: Reply) -> None:
    """The guest appears only at the end, as late as a real one could."""
    action = host.site.recorder.asked("start", host.name, work.resource)
    if _refused(host, work, reply):
        return
    seconds, doomed = _fate(host, work, "start", "start")
    end_job = host.begin_job(work.resource)

    def finish(stalled: str | None) -> None:
        problem = doomed or stalled
        host.ended.pop(work.resource, None)
        refusal = None if problem or work.resource in host.guests else _boot(host, work)
        if refusal:
            reply(refusal)
        else:
            busy = None if host.runs(work.resource) else "it is being migrated here"
            _conclude(host, work, action, problem or busy, reply)
        end_job()

    left = work.spec.timeout("start") - seconds
    host.later(seconds, lambda: health.with_storage(host, work.spec, left, finish))


def _boot(host: Host, work: Work) -> Finding | None:
    """Says why not, if it does not."""
    stored, launch = identified(work.spec), work.launch
    uuid = uuid_in(stored)
    domain = host.domains.get(uuid)
    if boot := choose_boot(domain.persistent if domain else "", stored, launch):
        live = with_disks(boot.xml, boot.live_disks) if boot.live_disks else boot.xml
        if not launch.as_is and (newer := host.site.newer_image(live)):
            return Finding("stopped", "failed", f"{newer} is a newer overlay of its disk", "unsafe")
        if boot.define or not domain:
            domain = host.domains.install(boot.xml, launch.snapshots)
        if host.gate_refuses(uuid):
            return Finding("stopped", "failed", "the start gate refused it")
        domain.live = live
    host.admit(Guest(work.resource, work.spec, uuid=uuid))
    if uuid and host.agent:
        host.tell_agent(host.guests[work.resource])
    return None


def stop(host: Host, work: Work, reply: Reply) -> None:
    action = host.site.recorder.asked("stop", host.name, work.resource)
    if work.discard:
        host.later(host.site.timing.takes("stop"), lambda: _discard(host, work, action, reply))
        return
    if _refused(host, work, reply):
        return
    site, name = host.site, work.resource
    slow = site.slowness(name, "stop", host.name) or site.timing.takes("stop")
    # Stopping what never came up succeeds, and what is too slow is destroyed in time.
    seconds = min(slow, work.spec.timeout("stop")) if name in host.guests else 0.1
    remains = name in host.guests or host.ended.get(name) == "crashed"
    fails = remains and site.fails(name, "stop", host.name)
    end_job = host.begin_job(name)
    over = False

    def finish() -> None:
        nonlocal over
        if over:
            return
        over = True
        if fails:
            reply(Finding("running" if host.runs(name) else "failed", "failed", _failure("stop")))
        else:
            if guest := host.guests.get(name):
                host.lose(guest, None)
            if host.ended.get(name) == "crashed":
                del host.ended[name]
            _conclude(host, work, action, None, reply)
        end_job()

    if name in host.guests and work.spec.is_guest:
        host.guests[name].cut_short = lambda: host.later(0.1, finish)
    host.later(seconds, finish)


def _discard(host: Host, work: Work, action: Action, reply: Reply) -> None:
    """It needs no libvirt. It kills only where it expects to drop the writes, and may yet fail."""
    name = work.resource
    if not (host.can_cut_path and host.can_drop_writes):
        reply(Finding("failed", "failed", "its queued writes cannot be dropped"))
        return
    if guest := host.guests.get(name):
        host.lose(guest, None)
    if name in host.queued and host.site.fails(name, "stop", host.name):
        reply(Finding("failed", "failed", _failure("stop")))
        return
    host.queued.pop(name, None)
    host.ended.pop(name, None)
    action.ok = True
    reply(STOPPED)


def migrate(host: Host, work: Work, reply: Reply) -> None:
    action = host.site.recorder.asked("migrate", host.name, work.resource, work.peer)
    if _refused(host, work, reply):
        return
    to = host.site.hosts.get(work.peer or "")
    if to is None or not host.runs(work.resource):
        _conclude(host, work, action, "it is not running", reply)
        return
    guest = host.guests[work.resource]
    if refusal := guest.refusal:
        host.later(0.1, lambda: _conclude(host, work, action, refusal[0], reply, refusal[1]))
        return
    migration = Migration(
        guest,
        host,
        to,
        lambda why: _conclude(host, work, action, why, reply, _FAULTS.get(why or "")),
    )
    migration.begin(*_fate(host, work, "migrate", "copy"))


def _refused(host: Host, work: Work, reply: Reply) -> bool:
    down = not host.libvirt_up and work.spec.driver == "libvirt"
    if down:
        reply(unreachable(_DOWN))
    elif work.ran and work.resource in host.unreadable_secrets:
        reply(_NO_SECRET)
        return True
    return down


def _fate(host: Host, work: Work, op: Op, usually: Activity) -> tuple[float, str | None]:
    """How long it takes, and why it then fails."""
    site, timeout = host.site, work.spec.timeout(op)
    slow = site.slowness(work.resource, op, host.name)
    if slow and slow > timeout:
        return timeout, _TIMED_OUT
    seconds = slow or min(site.timing.takes(usually), timeout)
    return seconds, _failure(op) if site.fails(work.resource, op, host.name) else None


def _failure(op: Op) -> str:
    return f"simulated {op} failure"


def _conclude(
    host: Host,
    work: Work,
    action: Action,
    problem: str | None,
    reply: Reply,
    fault: MigrationFault | None = None,
) -> None:
    action.ok = problem is None
    found = inspect(host, work)
    if problem and found.result == "ok":
        found = replace(found, result="failed", message=problem, fault=fault)
    reply(found)
