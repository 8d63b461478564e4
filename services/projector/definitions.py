"""A guest as the pool knows it now: what was applied, with what its holder has changed since."""

from collections.abc import Mapping

from msgspec.structs import replace

from reberth.events.definitions import Launch
from reberth.events.orders import PACKED
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import unpack
from reberth.services.projector.state import Resource, State


def current_spec(state: State, name: str) -> ResourceSpec:
    """With its XML as text."""
    return with_xml(state.definitions, stored_spec(state, name))


def stored_spec(state: State, name: str) -> ResourceSpec:
    return with_learned(name, state.spec.resources[name], state.resources[name])


def with_learned(name: str, applied: ResourceSpec, resource: Resource) -> ResourceSpec:
    stored = resource.definition
    if stored is None or stored.xml is None:
        return applied
    domain = None if stored.domain == name else stored.domain
    return replace(applied, stored_xml=stored.xml, domain=domain)


def with_xml(definitions: Mapping[str, bytes], spec: ResourceSpec) -> ResourceSpec:
    if spec.stored_xml is None:
        return spec
    return replace(spec, xml=unpack(definitions[spec.stored_xml.digest]), stored_xml=None)


def for_agent(state: State, name: str, host: str) -> tuple[ResourceSpec, bytes]:
    """The spec, and its XML apart and packed if the host's agent can read that."""
    spec = stored_spec(state, name)
    if spec.stored_xml and state.hosts[host].machine.unpacks:
        packed = state.definitions[spec.stored_xml.digest]
        return replace(spec, xml=PACKED, stored_xml=None), packed
    return with_xml(state.definitions, spec), b""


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
