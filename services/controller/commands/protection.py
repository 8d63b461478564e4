"""`protect`: declare domains as their hosts have them, once the other hosts have been asked."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.errors import BadInput, ReberthError, Refused
from reberth.events.orders import DisableAutostart, Inspection
from reberth.events.reports import Inspected
from reberth.events.spec import ResourceSpec, Wanted
from reberth.events.steps import Refusal
from reberth.events.support.text import listing, unknown
from reberth.services.controller.background import Task
from reberth.services.controller.commands import guest_xml, written_xml
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.pool_change import PoolChange, amend
from reberth.services.controller.commands.preconditions import known, nothing_to_do
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions, inspections
from reberth.services.controller.guests.learning import Copy
from reberth.services.onboarding import candidates, needs


@dataclass
class _Intake:
    """The domains that are still to be taken in, by name, and why the others are not."""

    command: commands.Protect
    copies: dict[str, Copy] = field(default_factory=dict)
    left_out: dict[str, Refusal] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def leave_out(self, domain: str, error: ReberthError) -> None:
        """Named domains are taken all or none. With --all, one must not hold up the rest."""
        if not self.command.all:
            raise error
        self.copies.pop(domain, None)
        self.left_out[domain] = Refusal(error.code, error.message)


def protect(ctx: Context, command: commands.Protect) -> Task[Decision] | Decision | None:
    if inspections.awaits_listings(ctx, command, command.host):
        return None
    intake = _chosen(ctx, command)
    if (described := _describe(ctx, intake)) is None:
        return None
    xml = {domain: described[copy.host].domains[domain] for domain, copy in intake.copies.items()}
    if (lacks := _check_other_hosts(ctx, intake, xml)) is None:
        return None
    if not intake.copies and intake.left_out:
        refusals = list(intake.left_out.values())
        raise Refused(refusals[0].code, "\n".join(each.message for each in refusals))
    if not intake.copies:
        return nothing_to_do(f"{listing(command.domains) or 'every domain'}: in the pool already")
    for domain, copy in intake.copies.items():
        intake.warnings += candidates.obstacles(domain, copy.host, described[copy.host])
    return _take_in(ctx, intake, xml, lacks)


def _chosen(ctx: Context, command: commands.Protect) -> _Intake:
    state, intake = ctx.state, _Intake(command)
    if command.host:
        known("host", command.host, state.hosts)
    found = defaultdict[str, list[Copy]](list)
    for name, host in state.hosts.items():
        for copy in definitions.strangers(ctx, name) if host.alive else ():
            if command.host in (None, name):
                found[copy.summary.name].append(copy)
    for domain in command.domains or sorted(found):
        if domain in found:
            try:
                intake.copies[domain] = _original(ctx, domain, found[domain])
            except Refused as error:
                intake.leave_out(domain, error)
        elif domain not in state.resources and domain not in ctx.index.by_domain:
            raise unknown("domain", domain, found)
    unheard = inspections.unlisted_hosts(ctx)
    if command.all and not command.host and (unheard or not state.hosts):
        who = f"{listing(unheard)} has not reported" if unheard else "the pool has no hosts"
        if not found:
            raise Refused("awaiting-hosts", f"no domain is known, since {who} yet")
        intake.warnings.append(f"some domains may be missed, since {who} yet")
    return intake


def _original(ctx: Context, domain: str, copies: list[Copy]) -> Copy:
    """The pool undefines the guest's other copies, so it must not guess which one is meant."""
    first, *others = [each for each in copies if each.summary.active] or copies
    if any(each.summary.active or each.summary.xml != first.summary.xml for each in others):
        hosts = listing(each.host for each in (first, *others))
        raise Refused("repeated-domain", f"{hosts} each have a {domain}; choose one with --host")
    if owner := ctx.index.by_domain.get(domain):
        message = f"{domain} on {first.host} is named like the domain of {owner}; rename it first"
        raise Refused("repeated-domain", message)
    if "managed-save" in ctx.state.hosts[first.host].machine.hazards.get(domain, ()):
        remedy = "start it, or run `virsh managedsave-remove`"
        raise Refused("managed-save", f"{domain} has saved memory that would be lost; {remedy}")
    return first


def _describe(ctx: Context, intake: _Intake) -> dict[str, Inspected] | None:
    by_host = defaultdict[str, list[str]](list)
    for domain, copy in intake.copies.items():
        by_host[copy.host].append(domain)
    guest_state = ctx.state.spec.settings.guest_state
    question = Inspection(id="", describe=True, shut_off=True, guest_state=guest_state)
    questions = {host: replace(question, only=tuple(names)) for host, names in by_host.items()}
    if (answers := inspections.ask(ctx, intake.command, "domains", questions)) is None:
        return None
    for domain, copy in list(intake.copies.items()):
        answer = answers.get(copy.host)
        if answer is None or domain not in answer.domains:
            why = (answer and answer.error) or "its agent gave no definition"
            message = f"{domain} could not be read on {copy.host}: {why}"
            intake.leave_out(domain, Refused("not-inspected", message))
    return answers


def _check_other_hosts(ctx: Context, intake: _Intake, xml: dict[str, str]) -> needs.Lacks | None:
    asked = needs.questions(xml)
    hosts = ctx.state.hosts if intake.copies else {}
    questions = dict.fromkeys(hosts, Inspection(id="", needs=asked.needs, only=()))
    if (answers := inspections.ask(ctx, intake.command, "needs", questions)) is None:
        return None
    judged = needs.judged(asked.needs, answers)
    nothing = dict.fromkeys(judged.sound)
    lacks = {vm: nothing | found for vm, found in needs.gathered(asked, judged).items()}
    for domain, why in asked.unreadable.items():
        intake.leave_out(domain, BadInput("bad-xml", f"{domain}: {why}"))
    if intake.command.ha != "none":
        for domain, copy in list(intake.copies.items()):
            others = [host for host in hosts if host != copy.host]
            _judge_reach(intake, domain, others, lacks[domain])
    return lacks


def _judge_reach(
    intake: _Intake, domain: str, others: list[str], lacks: dict[str, str | None]
) -> None:
    against = [
        f"{host} lacks {lacks[host]}" if host in lacks else f"{host} could not be asked"
        for host in others
        if host not in lacks or lacks[host]
    ]
    why = listing(against, most=3) or "the pool has no other host"
    if len(against) == len(others) and not intake.command.force:
        remedy = "Mend that, or give --ha none to manage it without failover, or --force"
        message = f"no other host can run {domain}: {why}. {remedy}"
        intake.leave_out(domain, Refused("out-of-reach", message))
    elif against or not others:
        intake.warnings.append(f"{domain}: {why}; `reberth doctor` checks again")


def _take_in(
    ctx: Context, intake: _Intake, xml: dict[str, str], lacks: needs.Lacks
) -> Task[Decision]:
    command, taken = intake.command, {*ctx.state.resources, *ctx.state.hosts}
    copies: dict[str, Copy] = {}  # By resource, as are the rest.
    specs: dict[str, ResourceSpec] = {}
    for domain, copy in intake.copies.items():
        taken.add(name := candidates.free_name(domain, taken))
        spec = candidates.resource(name, copy.host, xml[domain])
        spec = replace(spec, memory=copy.summary.memory, cpus=copy.summary.cpus)
        copies[name], specs[name] = copy, replace(spec, ha=command.ha, tenant=command.tenant)
    given = yield from written_xml.read_all(ctx, command, specs)
    specs = {name: each.spec for name, each in given.items()}
    guest_xml.require_own_domains(ctx.state, specs)
    wanted: dict[str, Wanted] = {n: "stopped" for n in copies if not copies[n].summary.active}
    change = PoolChange(
        facts.PoolChanged(resources=dict(specs), redefined=tuple(specs)),
        wanted,
        warnings=tuple(intake.warnings),
        definitions=written_xml.packed_by_digest(given),
        protected={
            name: {host: what for host, what in lacks[copy.summary.name].items() if what}
            for name, copy in copies.items()
        },
    )
    declared = yield from amend(ctx, command, lambda: change)
    if (declare := declared.act) is None:
        return declared
    autostarted = [name for name in copies if copies[name].summary.autostart and ctx.state.armed]

    def act() -> int | None:
        plan = declare()
        for name, copy in copies.items():
            definitions.take_as_original(ctx, name, copy)
        for host, _, summary in map(copies.__getitem__, autostarted):
            notice = DisableAutostart(boot=ctx.state.hosts[host].boot, domains=(summary.name,))
            ctx.turn.notices.append((host, notice))
        return plan

    armed = "" if ctx.state.armed else ", from when the pool is armed"
    turned_off = [f"~ resource {name}: autostart off" for name in autostarted]
    outcome = replace(
        declared.outcome,
        message=f"protecting {listing(copies)}{armed}",
        changes=(*declared.outcome.changes, *turned_off),
        left_out=intake.left_out,
    )
    return Decision(outcome, act)
