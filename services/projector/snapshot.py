"""The state as bytes, so that a controller need not replay the whole log."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from reberth.events.chain import Head, Snapshot
from reberth.events.errors import ReberthError
from reberth.events.facts import FORMAT_VERSION
from reberth.events.support.text import listing
from reberth.services.projector.state import State
from reberth.services.projector.upgrades import upgrade_snapshot, with_xml_apart

_SINCE_FORMAT_2 = (
    "broken_wishes",
    "let_go",
    "removed_proven",
    "slots_pool",
    "last_slot",
    "site",
    "definitions",
    "kept_generation",
)


class _Envelope(msgspec.Struct):
    v: int
    state: msgspec.Raw


def encode(state: State) -> bytes:
    """Complete in itself, as a file needs it."""
    return msgspec.json.encode({"v": FORMAT_VERSION, "state": state})


def take(head: Head, state: State) -> Snapshot:
    """With the definitions apart, since they are most of it and seldom change."""
    listed = replace(state, definitions=dict.fromkeys(state.definitions, b""))
    return Snapshot(head, encode(listed), dict(state.definitions))


def decode(data: bytes, definitions: Mapping[str, bytes] = {}) -> State:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.v > FORMAT_VERSION:
            message = f"the snapshot has format version {envelope.v}; upgrade Reberth to read it"
            raise ReberthError("newer-format", message)
        keys = msgspec.json.decode(envelope.state, type=dict[str, msgspec.Raw])
        stored = envelope.state if "definitions" in keys else with_xml_apart(envelope.state)
        state = msgspec.json.decode(stored, type=State)
    except msgspec.DecodeError as error:
        raise ReberthError("bad-snapshot", f"the snapshot cannot be read: {error}") from error
    if missing := [
        key for key in State.__struct_fields__ if key not in keys and key not in _SINCE_FORMAT_2
    ]:
        raise ReberthError("bad-snapshot", f"the snapshot lacks {listing(missing)}")
    for digest, packed in state.definitions.items():
        state.definitions[digest] = packed or definitions.get(digest, b"")
    if not all(state.definitions.values()):
        raise ReberthError("bad-snapshot", "some of the snapshot's domain XML is missing")
    if not _is_consistent(state):
        raise ReberthError("bad-snapshot", "the snapshot's hosts and resources do not agree")
    upgrade_snapshot(state, envelope.v)
    return state


def _is_consistent(state: State) -> bool:
    """A key that is left out stands for its default, so only what is stored twice can tell."""
    by_host = {(name, each) for name, host in state.hosts.items() for each in host.holds}
    by_resource = {(host, name) for name, each in state.resources.items() for host in each.holds}
    return (
        by_host == by_resource
        and state.hosts.keys() == state.spec.hosts.keys()
        and state.resources.keys() == state.spec.resources.keys()
    )
