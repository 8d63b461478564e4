"""Events about guests' definitions."""

from reberth.events import facts
from reberth.events.spec import ResourceSpec
from reberth.services.domains.description import describe
from reberth.services.domains.identity import uuid_in, with_uuid
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Resource, State, StoredDefinition

folds = Folds()


@folds.on
def _learned(state: State, event: facts.DefinitionLearned) -> None:
    resource = state.resource(event.resource)
    stored = resource.definition = resource.definition or StoredDefinition(event.host)
    if event.xml and uuid_in(current_spec(state, event.resource).xml) != event.uuid:
        for hold in resource.holds.values():
            hold.watched = False  # Its agent is to know the domain by its UUID.
    stored.host = resource.last_host = event.host
    if event.xml is not None:
        stored.xml = event.xml
    if event.xml is not None or stored.xml is None:
        stored.domain = event.domain
    if event.live_disks is not None:
        stored.live_disks = event.live_disks
    if event.snapshots is not None:
        stored.snapshots = event.snapshots
    if event.size is not None:
        stored.size = event.size
    stored.uuid, stored.replaces = event.uuid, event.replaces
    stored.confirmed |= event.persistent
    stored.edited |= event.edited
    stored.overruled |= event.overrules
    stored.autostart |= event.autostart


@folds.on
def _ordered(state: State, event: facts.DefinitionOrdered) -> None:
    """Kept for the audit. What comes of it is learned like any other change."""


@folds.on
def _autostart_restored(state: State, event: facts.AutostartRestored) -> None:
    del state.host(event.host).owed_autostart[event.uuid]


def take_applied(resource: Resource, before: str | None, new: ResourceSpec, replaces: str) -> None:
    """The file's XML is the pool's copy again. `replaces` is the digest of the copy `before`."""
    if (stored := resource.definition) is None or new.xml is None:
        return
    described = describe(new.xml)
    if new.xml != before:
        stored.replaces = stored.replaces or replaces
        size = described.memory, described.cpus
        stored.size = larger(stored.size, size) if resource.holds else size
        stored.live_disks = stored.live_disks if resource.holds else ""
    stored.xml = None if uuid_in(new.xml) else with_uuid(new.xml, stored.uuid)
    stored.domain, stored.edited, stored.overruled = described.name, False, False
    resource.as_applied = True


def larger(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), max(one[1], other[1])
