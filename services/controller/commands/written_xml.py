"""Turns the XML that a command brings into the form in which the pool stores it."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.commands import Command
from reberth.events.errors import BadInput
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import pack, unpack
from reberth.services.controller.background import Task
from reberth.services.controller.context import Context
from reberth.services.domains.description import describe, foreign_type
from reberth.services.domains.identity import stored_form
from reberth.services.domains.passwords import hidden
from reberth.services.poolfile.values import MOST_TEXT

AT_ONCE = 1500  # Resources that are read in the background between two turns.
_WITHIN_THE_TURN = 20


class Written(NamedTuple):
    """A resource as a command has it. XML that cannot be accepted stays text, for validation."""

    spec: ResourceSpec
    packed: bytes = b""
    size: tuple[int, int] = (0, 0)  # As the XML gives it.
    had_password: bool = False

    @property
    def is_faulty(self) -> bool:
        return self.spec.xml is not None


def read_all(
    ctx: Context,
    command: Command,
    specs: Mapping[str, ResourceSpec],
    packed: Mapping[str, bytes] = {},
) -> Task[dict[str, Written]]:
    """A large pool's XML is logged as it is read, so that no write holds up Redis for long.

    That changes nothing until an event names it, so the command may still be refused.
    """
    names, found = list(specs), dict[str, Written]()
    if len(names) <= _WITHIN_THE_TURN:
        return _read(specs, names, packed)
    for start in range(0, len(names), AT_ONCE):
        some = yield partial(_read, specs, names[start : start + AT_ONCE], packed)
        if len(names) > AT_ONCE and not command.dry_run:
            with ctx.because(None, command.actor or "unknown"):
                store(ctx, {name: each.spec for name, each in some.items()}, packed_by_digest(some))
        found |= some
    return found


def packed_by_digest(written: Mapping[str, Written]) -> dict[str, bytes]:
    return {xml.digest: each.packed for each in written.values() if (xml := each.spec.stored_xml)}


def store(
    ctx: Context, specs: Mapping[str, ResourceSpec | None], by_digest: Mapping[str, bytes]
) -> None:
    for name, spec in specs.items():
        if spec and (xml := spec.stored_xml) and xml.digest not in ctx.state.definitions:
            packed = by_digest[xml.digest]
            ctx.record(facts.DefinitionStored(resource=name, digest=xml.digest, packed=packed))


def _read(
    specs: Mapping[str, ResourceSpec], names: list[str], packed: Mapping[str, bytes]
) -> dict[str, Written]:
    return {name: _written(name, specs[name], packed.get(name)) for name in names}


def _written(name: str, spec: ResourceSpec, packed: bytes | None) -> Written:
    if spec.stored_xml:
        raise BadInput("bad-xml", f"{name}: only the log has stored_xml; give xml, or neither")
    xml = unpack(packed) if packed else spec.xml
    if xml is None:
        return Written(spec)
    if not (size := _size_if_acceptable(name, spec, xml)):
        return Written(replace(spec, xml=xml))
    safe = hidden(xml)
    stored = replace(spec, xml=None, stored_xml=stored_form(safe))
    return Written(stored, packed if packed and safe == xml else pack(safe), size, safe != xml)


def _size_if_acceptable(name: str, spec: ResourceSpec, xml: str) -> tuple[int, int] | None:
    if not spec.is_guest or len(xml) > MOST_TEXT:
        return None
    try:
        domain = describe(xml)
    except BadInput:
        return None
    fits = domain.name == (spec.domain or name) and not foreign_type(xml)
    return (domain.memory, domain.cpus) if fits else None
