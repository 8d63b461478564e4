"""Recovers from format 1 the facts that it kept only in an alert or a sentence."""

from msgspec.structs import replace

from reberth.events.alerts import Alert
from reberth.events.facts import AlertCleared, AlertRaised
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
