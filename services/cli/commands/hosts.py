"""Commands about hosts, and the plans that empty and fill them."""

from typing import Annotated

import typer

from reberth.events import commands
from reberth.services.cli.options import AllowRestart, Hosts, StopPinned
from reberth.services.cli.pool_command import pool_command

Host = Annotated[str, typer.Argument(metavar="HOST")]


@pool_command(guarded=True)
def cordon(host: Host) -> commands.Cordon:
    """Close a host to new work. What runs there stays. `undrain` opens it again."""
    return commands.Cordon(host=host)


@pool_command(guarded=True)
def drain(
    hosts: Hosts,
    partial: Annotated[
        bool, typer.Option("--partial", help="Move what can move, even if the rest cannot.")
    ] = False,
    allow_restart: AllowRestart = False,
    stop_pinned: StopPinned = False,
) -> commands.Drain:
    """Close hosts to new work and live-migrate everything off them.

    An emptied host is in maintenance: it may reboot or go silent without being fenced.
    """
    unique = tuple(dict.fromkeys(hosts))
    return commands.Drain(
        hosts=unique, partial=partial, allow_restart=allow_restart, stop_pinned=stop_pinned
    )


@pool_command(guarded=True)
def undrain(
    host: Host,
    stay: Annotated[bool, typer.Option("--stay", help="Leave resources where they are.")] = False,
) -> commands.Undrain:
    """Reopen a host after a drain, cordon or standby, and bring its resources home.

    What `drain --stop-pinned` stopped is started again.
    """
    return commands.Undrain(host=host, stay=stay)


@pool_command(guarded=True)
def rebalance() -> commands.Rebalance:
    """Make the fewest moves that restore the reserve, satisfy soft rules and even the load."""
    return commands.Rebalance()


@pool_command()
def cancel(plan: Annotated[int, typer.Argument(metavar="PLAN", min=1)]) -> commands.Cancel:
    """Withdraw the steps of a plan that have not begun. `status` shows each plan's number."""
    return commands.Cancel(plan=plan)


@pool_command(guarded=True)
def fence(
    host: Host,
    drill: Annotated[
        bool,
        typer.Option("--drill", help="On a drained host: prove that its device controls it."),
    ] = False,
) -> commands.Fence:
    """Power a host off through its fence device, and recover its resources elsewhere."""
    return commands.Fence(host=host, drill=drill)


@pool_command(guarded=True)
def confirm_off(host: Host) -> commands.ConfirmOff:
    """Vouch that a host is powered off, so that its resources may start elsewhere.

    Look first. If the host is still running, two copies of a VM will write to the same disk.
    """
    return commands.ConfirmOff(host=host)


@pool_command()
def release_claims(host: Host) -> commands.ReleaseClaims:
    """Vouch that no fence job for a host is still running, so that the host may rejoin."""
    return commands.ReleaseClaims(host=host)
