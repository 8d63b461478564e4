"""Which definition a guest boots from: this host's, or the pool's copy."""

from typing import NamedTuple

from reberth.events.definitions import Launch, digest
from reberth.services.domains import disks
from reberth.services.domains.description import parse


class Boot(NamedTuple):
    xml: str
    define: bool  # It is the pool's copy, and has to be defined here first.
    live_disks: str = ""


def choose_boot(here: str, stored: str | None, launch: Launch) -> Boot | None:
    """`here` is this host's persistent definition, if it has one."""
    if here and (not stored or (launch.own and digest(here) != launch.replaces)):
        live = launch.live_disks if stored else ""
        if live and stored and here != stored:  # The pool has yet to hear of the edit.
            live = disks.after_edit(live, parse(stored), parse(here))
        return Boot(here, False, live)
    return Boot(stored, True, launch.live_disks) if stored else None
