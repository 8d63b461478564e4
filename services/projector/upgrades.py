"""Reads what older logs and snapshots kept in another form."""

from typing import Any

import msgspec
from msgspec.structs import replace

from reberth.events.alerts import Alert
from reberth.events.facts import AlertCleared, AlertRaised
from reberth.services.projector.fold.definitions import keep
from reberth.services.projector.state import State


def follow_alert(state: State, event: AlertRaised | AlertCleared) -> None:
    if event.v < 2 and event.code == Alert.NAME_CONFLICT and event.subject in state.hosts:
        state.host(event.subject).contested = isinstance(event, AlertRaised)


def upgrade_snapshot(state: State, version: int) -> None:
    if version >= 2:
        return
    for name, host in state.hosts.items():
        host.contested = Alert.NAME_CONFLICT.key(name) in state.alerts
    for resource in state.resources.values():
        search = resource.search
        if search and search.reach == "everywhere" and search.why != "it is new to the pool":
            resource.search = replace(search, moved=True)


def with_xml_apart(stored: msgspec.Raw) -> bytes:
    """A snapshot's state, from before XML was kept by digest."""
    state: dict[str, Any] = msgspec.json.decode(stored)
    table = state["definitions"] = {}
    try:
        for spec in state.get("spec", {}).get("resources", {}).values():
            if xml := spec.pop("xml", None):
                spec["stored_xml"] = keep(table, xml)
        for resource in state.get("resources", {}).values():
            if xml := resource.get("definition", {}).get("xml"):
                resource["definition"]["xml"] = keep(table, xml)
    except (AttributeError, TypeError):
        return bytes(stored)  # It is malformed, and decoding names the place.
    return msgspec.json.encode(state)
