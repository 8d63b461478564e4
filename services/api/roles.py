"""The roles of API tokens, and the commands that each may post."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from reberth.events import commands
from reberth.events.commands import Command, ReportAlive, ReportFailure
from reberth.events.errors import Refused
from reberth.events.spec import PoolSpec

Role = Literal["viewer", "operator", "admin", "host"]

# Whatever is not listed needs an admin. Above all `apply`, which can name any program as a
# resource, a health check, a notifier or a fence agent.
_OPERATING = frozenset(
    {
        commands.Protect,
        commands.Start,
        commands.Stop,
        commands.Restart,
        commands.Rename,
        commands.Migrate,
        commands.Cleanup,
        commands.Cordon,
        commands.Drain,
        commands.Undrain,
        commands.Shutdown,
        commands.Startup,
        commands.Rebalance,
        commands.Cancel,
        commands.Fence,
        commands.ConfirmOff,
        commands.ReleaseClaims,
        commands.AddRule,
        commands.EnableRule,
        commands.DisableRule,
        commands.RemoveRule,
        commands.AddLease,
        commands.ExtendLease,
        commands.ReleaseLease,
        ReportFailure,
        ReportAlive,
    }
)


class Caller(Struct, frozen=True):
    """Whose token a request carries. A reader on loopback needs none, and has no name."""

    name: str | None
    role: Role
    host: str | None = None

    @property
    def id_prefix(self) -> str:
        """Each host has ids of its own, or it could void another's event by posting its id."""
        return f"{self.host}/" if self.host else ""


def signed(caller: Caller, batch: Sequence[Command]) -> list[Command]:
    """The batch in the caller's name, if the caller may post all of it."""
    for number, command in enumerate(batch, 1):
        if objection := _objection(caller, command):
            raise Refused("forbidden", f"event {number}: {objection}; nothing was stored")
    return [
        structs.replace(each, actor=caller.name, id=each.id and caller.id_prefix + each.id)
        for each in batch
    ]


def _objection(caller: Caller, command: Command) -> str | None:
    if caller.role == "admin":
        return None
    if caller.role == "host":
        if isinstance(command, ReportAlive | ReportFailure) and command.host == caller.host:
            return None
        return f"this token posts only heartbeats and failures, and only for {caller.host}"
    needed = "operator" if type(command) in _OPERATING or _only_rules(command) else "admin"
    if caller.role == needed:
        return None
    return f"{command.__struct_config__.tag} needs the {needed} role, not {caller.role}"


def _only_rules(command: Command) -> bool:
    """An `apply` of rules and leases alone does in one step what an operator may do in two."""
    if not isinstance(command, commands.Apply) or command.prune or command.reset:
        return False
    pool = command.pool
    return pool != PoolSpec() and pool == PoolSpec(rules=pool.rules, leases=pool.leases)
