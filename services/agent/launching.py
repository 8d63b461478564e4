"""Which definition a guest boots from: this host's, or the pool's copy."""

from typing import NamedTuple

from reberth.events.definitions import Launch, digest


class Boot(NamedTuple):
    xml: str
    define: bool  # It is the pool's copy, and has to be defined here first.
    live_disks: str = ""


def choose_boot(here: str, stored: str | None, launch: Launch) -> Boot | None:
    """`here` is this host's persistent definition, if it has one."""
    if here and (not stored or (launch.own and digest(here) != launch.replaces)):
        # An edit that the pool has yet to hear of outdates the disks of the last run too.
        return Boot(here, False, launch.live_disks if here == stored else "")
    return Boot(stored, True, launch.live_disks) if stored else None
