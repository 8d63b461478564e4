"""A guest as the pool knows it now: what was applied, with what its holder has changed since."""

from msgspec.structs import replace

from reberth.events.definitions import Launch
from reberth.events.spec import ResourceSpec
from reberth.services.projector.state import Resource, State


def current_spec(state: State, name: str) -> ResourceSpec:
    return with_learned(name, state.spec.resources[name], state.resources[name])


def with_learned(name: str, applied: ResourceSpec, resource: Resource) -> ResourceSpec:
    stored = resource.definition
    if stored is None or stored.xml is None:
        return applied
    return replace(applied, xml=stored.xml, domain=None if stored.domain == name else stored.domain)


def defined_on(resource: Resource) -> str | None:
    """The host whose definition is the guest's, unless the guest has run elsewhere since."""
    stored = resource.definition
    return resource.last_host if stored is None or stored.host == resource.last_host else None


def launch(state: State, name: str, host: str) -> Launch:
    resource = state.resources[name]
    stored = resource.definition
    basics = Launch(
        last_host=resource.last_host,
        guest_state=state.spec.settings.guest_state,
        as_is=resource.as_is,
    )
    if stored is None:
        return basics
    return replace(
        basics,
        own=defined_on(resource) == host,
        replaces=stored.replaces,
        live_disks="" if stored.shut_down else stored.live_disks,
        snapshots=stored.snapshots,
    )
