"""The `lease` commands."""

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.errors import BadInput, Refused
from reberth.events.spec import LeaseSpec
from reberth.events.words import timestamp
from reberth.services.controller.commands.amending import Amendment, amend
from reberth.services.controller.commands.vetting import known, nothing_to_do
from reberth.services.controller.context import Context
from reberth.services.controller.desk import Deliberation, Ruling


def add(ctx: Context, command: commands.AddLease) -> Deliberation[Ruling]:
    name, old = command.name, ctx.state.leases.get(command.name)
    if old and old.state != "ended":
        raise BadInput("lease-exists", f"there is a lease {name} already; extend or release it")
    _require_future_end(ctx, command.lease)
    return amend(ctx, command, lambda: _declared(name, command.lease, insist=True))


def extend(ctx: Context, command: commands.ExtendLease) -> Deliberation[Ruling]:
    def draft() -> Amendment:
        name = command.name
        if known("lease", name, ctx.state.leases).state == "ended":
            raise Refused("lease-ended", f"lease {name} has ended; add it again")
        lease = replace(ctx.state.spec.leases[name], end=command.end)
        _require_future_end(ctx, lease)
        return _declared(name, lease)

    return amend(ctx, command, draft)


def release(ctx: Context, command: commands.ReleaseLease) -> Ruling | Deliberation[Ruling]:
    name = command.name
    if known("lease", name, ctx.state.leases).state == "ended":
        return nothing_to_do(f"lease {name} has ended already")
    return amend(ctx, command, lambda: Amendment(released=(name,)))


def _declared(name: str, lease: LeaseSpec, insist: bool = False) -> Amendment:
    return Amendment(facts.PoolChanged(leases={name: lease}), insist=insist)


def _require_future_end(ctx: Context, lease: LeaseSpec) -> None:
    if lease.end is not None and not lease.end > ctx.now.wall:
        raise BadInput("bad-lease", f"the end must come after now, {timestamp(ctx.now.wall)}")
