"""How to reach a guest's console, wherever it runs now."""

from typing import Literal

from msgspec import Struct

from reberth.events.errors import Refused
from reberth.events.support.text import unknown
from reberth.services.domains.description import parse
from reberth.services.domains.identity import uuid_in
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.index import home_of
from reberth.services.projector.resource_status import status_of
from reberth.services.projector.state import State

Kind = Literal["serial", "display"]
DEFAULT_URI = "qemu+ssh://{host}/system"  # As for a migration to a host that declares none.


class Console(Struct, frozen=True):
    resource: str
    host: str
    kind: Kind
    command: tuple[str, ...]  # To run on the operator's machine.


def locate(state: State, name: str, kind: Kind | None = None, uri: str | None = None) -> Console:
    """By default the serial console, unless the guest has only a display."""
    if name not in state.resources:
        raise unknown("resource", name, state.resources)
    spec, host = current_spec(state, name), home_of(state.resources[name])
    if not spec.is_guest:
        raise Refused("no-console", f"{name} is no virtual machine")
    if host is None:
        now = status_of(state, state.resources[name])
        raise Refused("not-running", f"{name} is {now.state}, on no host")
    kinds = _kinds_in(spec.xml)
    if not kinds or kind not in (None, *kinds):
        missing = f"no {kind} console" if kinds else "neither a serial console nor a display"
        raise Refused("no-console", f"{name} has {missing}; add one with `virsh edit`")
    kind = kind or kinds[0]
    address = (uri or state.spec.hosts[host].uri or DEFAULT_URI).replace("{host}", host)
    program = ("virsh", "console") if kind == "serial" else ("virt-viewer", "--")
    domain = uuid_in(spec.xml) or spec.domain or name
    return Console(name, host, kind, (program[0], f"--connect={address}", program[1], domain))


def _kinds_in(xml: str | None) -> list[Kind]:
    if not xml:
        return ["serial", "display"]
    devices = {each.tag for each in parse(xml).iterfind("devices/*")}
    tags: dict[Kind, set[str]] = {"serial": {"serial", "console"}, "display": {"graphics"}}
    return [kind for kind in tags if tags[kind] & devices]
