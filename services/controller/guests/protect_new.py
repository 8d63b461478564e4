"""With `protect-new`, the controller gives the `protect` command itself."""

from reberth.events import commands
from reberth.services.controller.context import Context
from reberth.services.controller.guests import definitions, inspections

ACTOR = "protect-new"
TRY_AGAIN = 900.0  # After a refusal, unless the domain or the hosts that can answer change first.


def next_command(ctx: Context) -> commands.Protect | None:
    """A domain is left until it is defined and runs.

    The start gate would refuse the first `virsh start` of one that was only defined, and tools
    such as libguestfs run transient domains of their own.
    """
    state = ctx.state
    if not state.spec.settings.protect_new or state.doubt:
        return None
    hosts = inspections.hosts_that_answer(ctx)
    for host in (name for name in hosts if state.hosts[name].others):
        for _, uuid, summary in definitions.strangers(ctx, host):
            seen = state.hosts[host].others.get(summary.name)
            if not seen or seen.incoming or not summary.xml or uuid in state.let_go:
                continue
            occasion = summary.xml, hosts
            if ctx.leader.protect_new.tried.every(
                (host, uuid), TRY_AGAIN, occasion, background=True
            ):
                return commands.Protect(domains=(summary.name,), host=host, actor=ACTOR)
    return None
