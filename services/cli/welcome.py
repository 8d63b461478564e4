"""The end of `init` and `join`: start the member, and say what comes next."""

import shlex

from reberth.events.client import Client
from reberth.events.redis.server import data_directory
from reberth.services.cli.display import output
from reberth.services.membership import health, libvirt_tls, systemd
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.joining import Wishes
from reberth.services.membership.pool import Pool
from reberth.services.membership.registry import Census
from reberth.services.membership.roster import CARRIERS, Roster

_TO_START = 300.0


def finish(files: MemberFiles, wishes: Wishes, json: bool) -> None:
    own = files.identity.member
    roster = _start(files) if wishes.install else files.roster()
    offered = wishes.install and wishes.libvirt_tls and not own.witness
    if offered and not own.libvirt_tls:
        why = libvirt_tls.why_not(files) or "it had its own when this host joined"
        output.warn(f"libvirt's TLS is left as it is, since {why}; give {own.name} a `uri`")
    dashboard = f"https://{(own if own in roster.controllers else roster.controllers[0]).api}/"
    following = _next_command(files, roster, wishes.install)
    if json:
        about = {"host": own.name, "address": own.address, "witness": own.witness}
        output.document(
            about | {"data": str(files.data), "dashboard": dashboard, "next": following}
        )
        return
    output.say(f"{own.name}, at {own.address}, is {'the witness' if own.witness else 'a member'}.")
    if wishes.install and (cost := health.cost_of_a_failure(roster)):
        output.paragraph(f"For now {cost}.")
    output.say(f"Dashboard: {dashboard}  (`reberth token add NAME` makes a token to sign in)")
    output.say(f"Next: {following}", "bold")


def _start(files: MemberFiles) -> Roster:
    output.note("starting its services")
    systemd.start_node(files)
    with Client(files.server("member", files.roster())) as client:
        try:
            census = Pool(files, client.link).until(
                lambda census: _is_in_place(census, files.name) and client.board.led(),
                f"{files.name} is set up, and not yet in step; see `journalctl -u {systemd.NODE}`",
                _TO_START,
            )
        finally:
            if not files.identity.member.witness:
                systemd.start_agent()
    return census.roster


def _is_in_place(census: Census, name: str) -> bool:
    carriers, servers = census.roster.carriers, census.roster.servers
    if name not in carriers:
        return len(carriers) == CARRIERS and name in census.heard()
    if len(servers) == CARRIERS:  # One that is down is not waited for.
        return name in census.in_step and census.heard().keys() & servers <= census.in_step
    return health.has_formed(census, name)


def _next_command(files: MemberFiles, roster: Roster, installed: bool) -> str:
    data = shlex.quote(str(files.data))
    if not installed:
        return f"reberth node --data {data}"
    where = "" if files.data == data_directory().absolute() else f"REBERTH_DATA={data} "
    missing = CARRIERS - len(roster.members)
    if missing == 2:
        return f"{where}reberth invite --count 2"
    return f"{where}reberth members" if missing > 0 else f"{where}reberth status"
