"""Events about guests' definitions."""

from collections.abc import Iterable

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import StoredXml, pack
from reberth.services.domains.description import describe
from reberth.services.domains.identity import digest_of, stored_form, uuid_of, with_uuid
from reberth.services.projector.definitions import stored_spec, with_xml
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import State, StoredDefinition

folds = Folds()


# A resource uses two definitions at most. The rest pays for the search for those that none uses.
_MOST_PER_RESOURCE = 2.25


@folds.on
def _stored(state: State, event: facts.DefinitionStored) -> None:
    state.definitions[event.digest] = event.packed


def keep(definitions: dict[str, bytes], xml: StoredXml | str) -> StoredXml:
    """Make sure that it is among the definitions. Older events carry the text itself."""
    if isinstance(xml, str):
        stored = stored_form(xml)
        definitions.setdefault(stored.digest, pack(xml))
        return stored
    if xml.digest not in definitions:
        raise KeyError(f"no XML was stored as {xml.digest}")
    return xml


def keep_xml_of(definitions: dict[str, bytes], spec: ResourceSpec) -> ResourceSpec:
    if spec.xml is not None:
        return replace(spec, xml=None, stored_xml=keep(definitions, spec.xml) if spec.xml else None)
    if spec.stored_xml:
        keep(definitions, spec.stored_xml)
    return spec


def used_by(state: State, names: Iterable[str]) -> set[str]:
    known = [name for name in names if name in state.resources]
    applied = (state.spec.resources[name].stored_xml for name in known)
    learned = (each.xml for name in known if (each := state.resources[name].definition))
    return {xml.digest for xml in (*applied, *learned) if xml}


def drop_unused(state: State) -> None:
    applied = [each.stored_xml for each in state.spec.resources.values()]
    learned = [each.definition.xml for each in state.resources.values() if each.definition]
    used = {xml.digest for xml in applied + learned if xml}
    state.definitions = {key: xml for key, xml in state.definitions.items() if key in used}


@folds.on
def _learned(state: State, event: facts.DefinitionLearned) -> None:
    resource = state.resource(event.resource)
    stored = resource.definition = resource.definition or StoredDefinition(event.host)
    if event.xml and uuid_of(stored_spec(state, event.resource)) != event.uuid:
        for hold in resource.holds.values():
            hold.watched = False  # Its agent is to know the domain by its UUID.
    stored.host = resource.last_host = event.host
    if event.xml is not None:
        stored.xml = keep(state.definitions, event.xml)
        # A snapshot from before XML was stored apart has nothing unused, so neither has its log.
        from_before = isinstance(event.xml, str)
        if from_before or len(state.definitions) > _MOST_PER_RESOURCE * len(state.resources):
            drop_unused(state)
    if event.xml is not None or stored.xml is None:
        stored.domain = event.domain
    if event.live_disks is not None:
        stored.live_disks = event.live_disks
    if event.snapshots is not None:
        stored.snapshots = event.snapshots
    if event.size is not None:
        stored.size = event.size
    stored.uuid, stored.replaces = event.uuid, event.replaces
    stored.missing_snapshots = event.missing_snapshots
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


def take_applied(state: State, name: str, before: str, new: ResourceSpec) -> None:
    """The file's XML is the pool's copy again. `before` is the digest of the copy until now."""
    resource = state.resources[name]
    if (stored := resource.definition) is None or not (xml := with_xml(state.definitions, new).xml):
        return
    described = describe(xml)
    if digest_of(new) != before:
        stored.replaces = stored.replaces or before
        size = described.memory, described.cpus
        stored.size = larger(stored.size, size) if resource.holds else size
        stored.live_disks = stored.live_disks if resource.holds else ""
    stored.xml = None if uuid_of(new) else keep(state.definitions, with_uuid(xml, stored.uuid))
    stored.domain, stored.edited, stored.overruled = described.name, False, False
    resource.as_applied = True


def larger(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), max(one[1], other[1])
