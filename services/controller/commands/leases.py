"""The `lease` commands."""

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.errors import BadInput, Refused
from reberth.events.spec import LeaseSpec
from reberth.events.support.text import timestamp
from reberth.services.controller.background import Task
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.pool_change import PoolChange, amend
from reberth.services.controller.commands.preconditions import known, nothing_to_do
from reberth.services.controller.context import Context


def add(ctx: Context, command: commands.AddLease) -> Task[Decision]:
    name, old = command.name, ctx.state.leases.get(command.name)
    if old and old.state != "ended":
        raise BadInput("lease-exists", f"there is a lease {name} already; extend or release it")
    _require_future_end(ctx, command.lease)
    return amend(ctx, command, lambda: _declared(name, command.lease, insist=True))


def extend(ctx: Context, command: commands.ExtendLease) -> Task[Decision]:
    def draft() -> PoolChange:
        name = command.name
        if known("lease", name, ctx.state.leases).state == "ended":
            raise Refused("lease-ended", f"lease {name} has ended; add it again")
        lease = replace(ctx.state.spec.leases[name], end=command.end)
        _require_future_end(ctx, lease)
        return _declared(name, lease)

    return amend(ctx, command, draft)


def release(ctx: Context, command: commands.ReleaseLease) -> Decision | Task[Decision]:
    name = command.name
    if known("lease", name, ctx.state.leases).state == "ended":
        return nothing_to_do(f"lease {name} has ended already")
    return amend(ctx, command, lambda: PoolChange(released=(name,)))


def _declared(name: str, lease: LeaseSpec, insist: bool = False) -> PoolChange:
    return PoolChange(facts.PoolChanged(leases={name: lease}), insist=insist)


def _require_future_end(ctx: Context, lease: LeaseSpec) -> None:
    if lease.end is not None and not lease.end > ctx.now.wall:
        raise BadInput("bad-lease", f"the end must come after now, {timestamp(ctx.now.wall)}")
